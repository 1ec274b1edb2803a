"""Two extensions that mkdocs.yml names: one typesets mathematics, and one adapts the docstrings."""

import html
import re

import griffe
import markdown
from latex2mathml.converter import convert
from markdown.postprocessors import Postprocessor

MATHEMATICS = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)
DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
ARGUMENT = re.compile(r"^(?=[a-z_]+(?:, [a-z_]+)*: )", re.MULTILINE)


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


class PlainDocstrings(griffe.Extension):
    """Markdown would read `>>>` as a quotation, and join the lines that each describe an argument."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            blocks = text.split("\n\n")
            obj.docstring.value = "\n\n".join(
                ARGUMENT.sub("- ", b) if ARGUMENT.match(b) else b for b in blocks
            )

    def on_attribute(self, *, attr, **_):
        """An option that only changes its default keeps its description."""
        if attr.docstring is None and attr.parent.is_class:
            inherited = (base.members.get(attr.name) for base in attr.parent.mro())
            attr.docstring = next((old.docstring for old in inherited if old and old.docstring), None)
