"""The `report` command."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from search_spaces.errors import InputError, SweepError
from search_spaces.printing import printable

if TYPE_CHECKING:
    from analysis.store.files import Store
    from analysis.store.results import Results

COMPARISON = "comparison.html"


class Format(StrEnum):
    CSV = "csv"
    LATEX = "latex"
    TENSORBOARD = "tensorboard"
    PNG = "png"
    SVG = "svg"
    PDF = "pdf"


_IMAGES = (Format.PNG, Format.SVG, Format.PDF)


class ImageOptions(NamedTuple):
    """The options for image files."""

    figure: list[str]
    size: str | None
    no_titles: bool
    colour: list[str]
    panel: list[str]


def _for_images(*names: str, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Image files", **more)


def report(
    outs: Annotated[
        list[str],
        typer.Argument(
            metavar="OUT...", help="Results folders or URIs of sweeps, or of one scorecard."
        ),
    ],
    export: Annotated[
        list[Format] | None,
        typer.Option(
            metavar="|".join(Format),
            help="Also write tables, TensorBoard's files, or the figures. Repeatable.",
            case_sensitive=False,
        ),
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="Write everything under this folder and leave OUT untouched.",
        ),
    ] = None,
    figure: Annotated[
        list[str] | None,
        _for_images(metavar="NAME", help="Export only this figure, such as icl. Repeatable."),
    ] = None,
    size: Annotated[
        str | None,
        _for_images(metavar="WxH", help="The size, such as 5.5x2in. Also takes cm, mm, pt and px."),
    ] = None,
    no_titles: Annotated[
        bool, _for_images("--no-titles", help="Leave out titles and captions.")
    ] = False,
    colour: Annotated[
        list[str] | None,
        _for_images("--colour", "--color", metavar="KEY", help="The setting that colours lines."),
    ] = None,
    panel: Annotated[
        list[str] | None,
        _for_images(metavar="KEY", help="The setting whose values each get a panel."),
    ] = None,
) -> None:
    """Rebuild report.html, set several sweeps side by side, or export tables and figures."""
    options = ImageOptions(figure or [], size, no_titles, colour or [], panel or [])
    try:
        _report(outs, list(dict.fromkeys(export or [])), to, options)
    except PermissionError as error:
        advice = "If the results are not yours to change, give a folder of your own with --to."
        _say(f"Error: {error}. {advice}", err=True)
        raise typer.Exit(1) from None
    except (InputError, SweepError, OSError) as error:
        _say(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def _say(text: str, *, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


def _report(
    outs: list[str],
    formats: list[Format],
    to: Path | None,
    options: ImageOptions,
    *,
    answers: bool = True,
) -> None:
    from analysis.store.files import Store
    from analysis.store.layout import REPORT
    from analysis.store.lock import refuse_if_published
    from analysis.store.results import load
    from analysis.store.scorecard import each_test, read_card

    stores = list(dict.fromkeys(map(Store.at, outs)))
    kinds = [kind for kind in formats if kind in _IMAGES]
    if formats and to is None and not all(store.is_local for store in stores):
        raise InputError("--export: files are written locally. Give a folder with --to.")
    if to is not None and to.parts[:1] in (("s3:",), ("gs:",)):
        raise InputError("--to: give a local folder, not a URI.")
    for name, value in options._asdict().items():
        if value and not kinds:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag}: applies to image files. Add --export pdf, svg or png.")
    for folder in filter(read_card, stores):
        if len(stores) > 1:
            raise InputError(
                f"{folder.location}: is a scorecard, which is reported by itself. To set one of "
                f"its tests beside another sweep, give that test's folder, such as "
                f"{each_test(folder)[0].store.location}."
            )
        return _report_scorecard(folder, formats, to, options)
    sweeps = [load(store.location) for store in stores]
    if to is not None:
        folders = [to / f"sweep-{number + 1}" for number in range(len(stores))]
        stores = list(map(Store.at, folders if len(stores) > 1 else [to]))
    shared = Store.at(to or ".")
    for store in (*stores, shared) if len(stores) > 1 else stores:
        refuse_if_published(store, "Give a folder for the report with --to.")

    # These take seconds to import, so they wait until the input is known to be good.
    from analysis.report import images, pages
    from analysis.report.answer import findings
    from analysis.report.contents import Split, report_plots

    choice = images.Images(kinds, options.figure, options.size, not options.no_titles)
    plots: dict[Path, Any] = {}
    for store, results in zip(stores, sweeps, strict=True) if kinds else ():
        drawn = report_plots(results, Split(options.colour, options.panel))
        plots |= {Path(store.location, "export", name): each for name, each in drawn.items()}
    if kinds and len(sweeps) > 1:
        together = pages.comparison_figures(sweeps)
        plots |= {Path(shared.path(name)): each for name, each in together.items()}
    files = choice.files(plots)

    for store, results in zip(stores, sweeps, strict=True):
        store.write(REPORT, pages.render_report(results))
        if answers:
            _say("\n".join([results.manifest.sweep.caption(), *findings(results)]))
        _say(f"Wrote {store.describe(REPORT)}")
        _export_data(results, formats, Path(store.location, "export"))
    if len(sweeps) > 1:
        reports = [
            os.path.relpath(each.path(REPORT), shared.location)
            if each.is_local
            else each.describe(REPORT)
            for each in stores
        ]
        shared.write(COMPARISON, pages.render_comparison(sweeps, reports))
        _say(f"Wrote {shared.describe(COMPARISON)}")
    if files:
        images.export_images(files, choice.png_scale)
        _say("\n".join(f"Wrote {path}" for path in files))


def _report_scorecard(
    folder: "Store", formats: list[Format], to: Path | None, options: ImageOptions
) -> None:
    """With each test's own report, to which its page links. Its table answers for them all."""
    from analysis.report import scorecard_tables
    from analysis.report.scorecard_page import render_scorecard
    from analysis.stats.scorecard import load_scorecard
    from analysis.store.files import Store
    from analysis.store.layout import REPORT
    from analysis.store.lock import refuse_if_published

    target = Store.at(to) if to else folder
    refuse_if_published(target, "Give a folder for the report with --to.")
    scorecard = load_scorecard(folder.location)
    for test in scorecard.tests:
        if test.results:
            _report([test.results.location], formats, to and to / test.name, options, answers=False)
    target.write(REPORT, render_scorecard(scorecard))
    _say("\n".join(["", *scorecard_tables.terminal_lines(scorecard)]))
    _say(f"Wrote {target.describe(REPORT)}")
    exports = {Format.CSV: scorecard_tables.export_csv, Format.LATEX: scorecard_tables.export_latex}
    for kind in filter(exports.__contains__, formats):
        for path in exports[kind](scorecard, Path(target.location, "export")):
            _say(f"Wrote {path}")


def _export_data(results: "Results", formats: list[Format], folder: Path) -> None:
    if Format.CSV in formats:
        from analysis.report.tables import export_tables

        for path in export_tables(results, folder):
            _say(f"Wrote {path}")
    if Format.LATEX in formats:
        from analysis.report.paper_tables import export_latex

        for path in export_latex(results, folder):
            _say(f"Wrote {path}")
    if Format.TENSORBOARD in formats:
        from analysis.report.tensorboard import export_tensorboard

        export_tensorboard(results, folder / Format.TENSORBOARD)
        _say(f"Wrote {folder / Format.TENSORBOARD}")
