"""`mdp-lab prove`."""

from mdp_lab.cli.output import Flag, JsonFlag, print_json

SIZES = {(True, False): "any", (False, True): "fixed", (True, True): "both"}

PAGE = """# Identities

Every theorem with its derivation, as `mdp-lab prove --markdown` writes them. [Proofs](proofs.md) says how
they are checked and how to state your own.
"""


def prove(
    name: str | None = None, /, *, latex: Flag = False, markdown: Flag = False, json: JsonFlag = False
) -> int:
    """Prove the identities symbolically. Exits with 1 if one is not proved.

    Parameters
    ----------
    name
        The theorem to derive step by step. Without it, all are proved and listed.
    latex
        Print the derivations as a document for pdflatex.
    markdown
        Print the derivations as Markdown.
    """
    if latex + markdown + json > 1:
        raise ValueError("choose one of --latex, --markdown and --json")
    from rich.console import Console

    from mdp_lab.reporting.tables import ResultTable
    from proofs import rendering, theorem_list

    results = [theorem_list.prove(each) for each in (theorem_list.names() if name is None else [name])]
    lines = (line for result in results for line in result.lines())
    if latex:
        print(rendering.latex_document(lines), end="")
    elif markdown:
        if name is None:
            contents = [(f"`{x.name}`", x.title, x.scope) for x in results]
            print(PAGE, ResultTable(("Name", "Theorem", "Holds for"), contents).markdown(), "", sep="\n")
        print(rendering.markdown(lines, github=True), end="")
    elif json:
        fields = ("name", "title", "verdict", "proved", "scope", "statement", "reason")
        records = [
            {field: getattr(x, field) for field in fields} | {"twin": x.twin and x.twin.verdict}
            for x in results
        ]
        print_json(records if name is None else records[0])
    elif name is None:
        rows = [(x.name, x.verdict, SIZES[x.any_length, bool(x.theorem.size)], x.title) for x in results]
        print(ResultTable(("name", "verdict", "size", "theorem"), rows))
        print("\nFor a derivation: mdp-lab prove NAME")
    else:
        console = Console()
        console.print(
            rendering.terminal(lines, min(console.width, 100) if console.is_terminal else 100), soft_wrap=True
        )
    return 0 if all(results) else 1
