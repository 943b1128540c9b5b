"""The README's commands run, links resolve, and the names that the docs give exist."""

import ast
import json
import re
import runpy
import shlex
import string
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import nli_jax
from nli_jax.config import override
from tests.samples import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
MAKEFILE = (ROOT / "Makefile").read_text(encoding="utf-8")
PAGES = ["README.md", "CHANGELOG.md", "configs/fields.md"]
PAGES += sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))
FILE_NAME = re.compile(r"[\w./-]+\.(py|txt|csv|tsv|jsonl?|conllu|md)")
OUTPUT_FLAGS = ("--output", "--html", "--scores", "--explain")
# A tiny model on a few pairs, because another test already trains the whole quickstart.
SHRINK = [
    "--config.data.train_size=4",
    "--config.train.max_steps=1",
    "--config.model.projection_size=4",
    *(f"--config.model.{part}_sizes=4" for part in ("attend", "compare", "aggregate")),
]


def code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def commands_in(script, variables):
    """Yields the arguments of each nli-jax command in a shell script, following `make TARGET`."""
    for line in script.replace("\\\n", " ").splitlines():
        match shlex.split(string.Template(line).safe_substitute(variables), comments=True):
            case [assignment] if "=" in assignment:
                variables.update([assignment.split("=", 1)])
            case ["make", target]:
                (recipe,) = re.findall(rf"^{target}:.*\n((?:\t.*\n)*)", MAKEFILE, re.MULTILINE)
                lines = re.findall(r"python main\.py .*", recipe)
                yield from commands_in("\n".join(lines), variables)
            case ["python", "main.py", *arguments] | ["nli-jax", *arguments]:
                yield arguments
            case words:
                assert words in ([], ["source", ".venv/bin/activate"]), f"untested: {line}"


COMMANDS = list(commands_in("".join(code_blocks("sh")), {}))


def flags_of(arguments):
    return dict(word.split("=", 1) for word in arguments if re.match(r"--[\w.]+=", word))


def config_of(flags):
    config = nli_jax.get_config(flags["--config"])
    for flag, value in flags.items():
        if flag.startswith("--config."):
            override(config, flag.removeprefix("--config."), value)
    return config


def trains_offline(config):
    has_data = config.data.train or config.data.name == "demonstration"
    return has_data and config.get("vectors") == "random" and not config.train.init_from


@pytest.fixture
def in_clone(tmp_path, monkeypatch):
    """Works in a folder that has the files that ship, and takes what the commands write."""
    for name in ("configs", "docs"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)


def test_the_readmes_commands_that_need_no_download_run(command, in_clone, assets):
    tiny_parser = f"--config.syntax.parser={assets / 'parser'}"
    ran, printed = [], []
    for arguments in COMMANDS:
        flags = flags_of(arguments)
        if "--config" in flags:
            if not trains_offline(config_of(flags)):
                continue
            # Shrinking a config changes its default workdir, so name the one that it would have.
            workdir = (
                [] if "--workdir" in flags else [f"--workdir=runs/{Path(flags['--config']).stem}"]
            )
            outcome = command(*arguments, *workdir, *SHRINK, tiny_parser)
        elif Path(flags["--model"]).is_dir():
            outcome = command(*arguments)
        else:
            continue
        assert outcome.status == 0, f"{shlex.join(arguments)}\n{outcome.err}"
        ran.append("train" if "--config" in flags else arguments[0])
        if "--premise" in flags:
            printed.append(json.loads(outcome.out))
    assert ran.count("train") >= 2
    assert {"predict", "evaluate"} <= set(ran)
    shown = json.loads(code_blocks("json")[0])
    assert shown.keys() == printed[0].keys()
    assert shown["probabilities"].keys() == printed[0]["probabilities"].keys()


def test_every_readme_command_parses_and_names_files_that_exist(command, in_clone, monkeypatch):
    workdirs = {"runs/quickstart"}
    for arguments in COMMANDS:
        flags = flags_of(arguments)
        name = "train" if "--config" in flags else arguments[0]
        monkeypatch.setattr(f"nli_jax.cli.{name}.run", lambda _: None)
        assert command(*arguments) == (0, "", "")
        if name == "train":
            config_of(flags)  # Raises InputError for an unknown config or field.
            workdirs.add(flags.get("--workdir"))
        for flag, value in flags.items():
            if FILE_NAME.fullmatch(value) and flag not in OUTPUT_FLAGS:
                assert (ROOT / value).is_file(), f"{flag}={value}"
            if value.startswith("runs/") and flag not in OUTPUT_FLAGS:
                assert value in workdirs, f"no earlier command writes {value}"


def test_the_readmes_python_parses_and_uses_public_names():
    (code,) = code_blocks("python")
    ast.parse(code)
    assert set(re.findall(r"nli_jax\.(\w+)", code)) <= set(nli_jax.__all__)


def as_html(path):
    return MarkdownIt().enable("table").render(path.read_text(encoding="utf-8"))


def anchors_of(path):
    """Returns the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"<h\d>(.*?)</h\d>", as_html(path))
    return {re.sub(r"<.*?>|&\w+;|[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    source, broken = ROOT / page, []
    for link in re.findall(r'<(?:a href|img src)="(?!\w+:)(.*?)"', as_html(source)):
        file, _, anchor = link.partition("#")
        target = source.parent / file if file else source
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_architecture_page_names_files_and_functions_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    mentions = re.findall(r"(?:`([\w.]+)`\s+in\s+)?`([\w/]+\.py)`", page)
    assert mentions
    for name, file in mentions:
        path = ROOT / file if (ROOT / file).is_file() else ROOT / "nli_jax" / file
        source = path.read_text(encoding="utf-8")
        for part in filter(None, name.split(".")):
            assert re.search(rf"(?m)(def |class |^){part}\b", source), f"{name} is not in {file}"


def test_the_api_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/make_api.py"))
    is_current = generator["PAGE"].read_text(encoding="utf-8") == generator["page"]()
    assert is_current, "Run: make api"
