from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from glotgate.report import summary
from glotgate.report.history import Drift
from glotgate.report.tables import Table, markdown
from tests.report.outcomes import RECORD, failing, run, thousand_cells

MARKUP = [*"`|\\*_~[]()<>!#@&:$ \n-.1a", "www.", "http://", "<b>", "``", "&amp;"]
parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_the_summary_opens_with_the_verdict_and_its_cause():
    lines = summary.render(run(failing()), Drift(), RECORD).splitlines()

    assert lines[1].startswith("## glotgate FAIL")
    assert lines[3].startswith("**Cause:** In Moroccan Arabic, chrf fell from 40.00 to 31.50")
    assert "- flores200/eng_Latn-ary_Arab: chrf 40.00 -> 31.50 (-8.50)" in lines


def test_the_worst_run_fits_in_a_pull_request_comment():
    long = [f"{'<a> ' * 3000}{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    cells = thousand_cells(lambda name: failing(name, reasons=long[:1], differences=long))
    text = summary.render(run(*cells, reasons=long, warnings=long), Drift(), RECORD)

    assert len(text) < 65_536
    assert "And 985 more." in text


def test_a_setting_can_be_copied_from_the_summary():
    assert markdown('put exclude = ["a", "b"] there') == 'put exclude `= ["a", "b"]` there'


@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
@example("@team #12 <img src=x> [a](http://b) **c** www.example.com :smile: $x$")
@example("`a`<b>`c`")
@example("\\`<b>`")
def test_text_stays_text(text):
    table = Table(["name", "last"], [[f"x {text}", "end"]]).as_markdown()
    inline = [token for token in parser.parse("\n".join(table)) if token.type == "inline"]
    [paragraph] = parser.parseInline(markdown(text))

    assert [token.content for token in inline][3:] == ["end"]
    for part in [*inline[2].children, *paragraph.children]:
        assert part.type in ("text", "code_inline")
        if part.type == "text":
            assert not any(sign in part.content for sign in ("@", "#", "://", "www.", "$"))
