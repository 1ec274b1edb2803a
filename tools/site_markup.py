"""Two extensions that mkdocs.yml names: one typesets mathematics, and one shows doctests as code."""

import html
import re

import griffe
import markdown
from latex2mathml.converter import convert
from markdown.postprocessors import Postprocessor

MATHEMATICS = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)
DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class MathML(markdown.Extension):
    """Browsers draw MathML with no script and no network."""

    def extendMarkdown(self, md):
        md.postprocessors.register(_Typesetter(md), "mathml", 0)


class _Typesetter(Postprocessor):
    def run(self, text):
        return MATHEMATICS.sub(_typeset, text)


def _typeset(match):
    tag, latex = match[1], html.unescape(match[2])
    return f'<{tag} class="maths">{convert(latex, display="block" if tag == "div" else "inline")}</{tag}>'


class FencedDoctests(griffe.Extension):
    """Markdown would read `>>>` as a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
