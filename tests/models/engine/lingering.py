"""Stands in for an engine whose child is slow to exit, as one that holds a GPU is."""

import subprocess

from glotgate.models.engine.children import join_parent


def run_engine():
    controller, _ = join_parent()
    controller.recv()
    command = ["sh", "-c", "read line; exec sleep 0.5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        controller.recv()
