import glotgate


@glotgate.benchmark(version=1, languages=["Swahili"], max_new_tokens=8)
def sums(language):
    yield {"prompt": "1 jumlisha 7 ni ", "answer": 8.0, "cluster": "a"}


@glotgate.benchmark(version="a", languages="sw", kind="choice", confidential=True)
def even(language):
    yield {"prompt": "2?", "choices": ["ndiyo", "hapana"], "answer": "ndiyo", "id": 1}
