"""The entries of the page that lists the papers' tables, figures and theorems."""

from collections.abc import Sequence

from IPython.display import HTML, display

from cocolib.workflow import catalogue, pages
from cocolib.workflow.jupyter import previews
from cocolib.workflow.report import claims, costs, items, ledger, show, shown

_PAGE = "papers"


def _with_cost(record: shown.Shown) -> str:
    """A recorded run's size, its cost and its command, as Markdown."""
    cost = f"CPU: {costs.on_a_cpu(record.run)}. GPU: {costs.on_a_gpu(record.run)}."
    return f"{record.label}. {cost}\n\n```bash\n{record.command}\n```"


def _commands(chapter: str) -> str:
    """What computes a chapter's results, as Markdown."""
    experiment = chapter.rpartition("/")[2]
    if experiment in catalogue.experiments():
        return "\n\n".join(map(_with_cost, shown.recorded(experiment)))
    note = "The chapter computes this on a CPU whenever it runs, so no time is recorded."
    return f"{note}\n\n```bash\n{shown.command(chapter, {})}\n```"


def _claims(names: Sequence[str]) -> list[claims.Claim]:
    known = {claim.name: claim for claim in claims.all_claims()}
    return [known[name] for name in names]


def tables_and_figures(paper: str) -> None:
    """Show an entry for each table and figure of the paper with this short title."""
    contents = pages.contents()
    for item in items.all_items():
        if item.paper != paper:
            continue
        chapter = f"[{contents[item.chapter].title}]({pages.link(_PAGE, item.chapter)})"
        show.text(f"### {item.number}\n\n**Shows:** {item.shows}. **Chapter:** {chapter}")
        display(HTML(previews.placeholder(item.name)))
        ledger.table(_claims(item.claims), _PAGE)
        show.text(_commands(item.chapter))


def theorems(names: Sequence[str]) -> None:
    """Show the verdicts on these claims, and the commands of the records that they rest on."""
    listed = _claims(names)
    ledger.table(listed, _PAGE)
    runs = [run for claim in listed for run in claim.judge().records]
    for experiment in dict.fromkeys(run.experiment for run in runs):
        show.text(_commands(catalogue.experiments()[experiment]))
