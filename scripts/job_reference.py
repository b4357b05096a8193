#!/usr/bin/env python3
"""Write docs/job-reference.md from the comments and rules of proto/singa/job.proto."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.message import Message

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/job-reference.md"
HEAD = """\
# Job reference

Every field of a [job file](jobs.md), which is one `JobProto`. A field of a *list* type may be
written several times. Where no default is given, a number is 0, a switch is off and a text is
empty, unless its description says otherwise. `singa check` names any field that a job
needs and lacks.

`scripts/job_reference.py` writes this page from [the schema](../proto/singa/job.proto). Edit that.
"""
FIELD_PATH, NESTED_MESSAGE_PATH, NESTED_ENUM_PATH = 2, 3, 4
VALUE_PATH, MESSAGE_PATH, ENUM_PATH = 2, 4, 5


def load_schema() -> tuple[descriptor_pb2.FileDescriptorProto, type[Message]]:
    """Return job.proto with its comments, and the class that reads a field's rule."""
    with tempfile.NamedTemporaryFile() as out:
        options = ["--include_imports", "--include_source_info", f"--descriptor_set_out={out.name}"]
        subprocess.run(["protoc", *options, "singa/job.proto"], cwd=ROOT / "proto", check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return files[-1], message_factory.GetMessages(files)["google.protobuf.FieldOptions"]


def markdown(comment: str) -> str:
    """Keep a comment's formulas from being read as markup, and link the pages that it names."""
    parts = " ".join(comment.split()).split("`")
    parts[::2] = [re.sub(r"([*<\[]|\b_)", r"\\\1", part) for part in parts[::2]]
    text = "`".join(parts).replace("|", r"\|")
    return re.sub(r"docs/([\w.-]+\.md)", r"[\1](\1)", text)


def listed(words: str) -> str:
    return ", ".join(f"`{word}`" for word in words.split())


def sentences_of(rule: Message) -> Iterator[str]:
    bounds = {"min": "at least", "above": "above", "max": "at most", "below": "below"}
    limits = [
        f"{words} {getattr(rule, key):,.13g}" for key, words in bounds.items() if rule.HasField(key)
    ]
    if limits:
        yield " and ".join(limits).capitalize() + "."
    if rule.used_by:
        yield f"For {listed(rule.used_by)}."
    if rule.yields_to:
        yield f"Gives way to {listed(rule.yields_to)}."
    if rule.unused:
        yield "Accepted from SINGA 0.3 with a notice, and has no effect."


class Reference:
    """Sections in the order of the schema. `undocumented` collects the fields that say nothing."""

    def __init__(self) -> None:
        self.schema, self.options_class = load_schema()
        self.places = {tuple(each.path): each for each in self.schema.source_code_info.location}
        self.undocumented: list[str] = []

    def page(self) -> str:
        sections = {
            (MESSAGE_PATH, i): self.message(each, (MESSAGE_PATH, i))
            for i, each in enumerate(self.schema.message_type)
        } | {
            (ENUM_PATH, i): self.enum(each, (ENUM_PATH, i), "##")
            for i, each in enumerate(self.schema.enum_type)
        }
        order = sorted(sections, key=lambda path: self.places[path].span[0])
        return HEAD + "".join(sections[path] for path in order)

    def comment(self, path: tuple[int, ...]) -> str:
        place = self.places[path]
        return markdown(place.leading_comments + place.trailing_comments)

    def section(self, title: str, path: tuple[int, ...], rows: list[list[str]]) -> str:
        """The first of `rows` has the headings."""
        lines = ["| " + " | ".join(row) + " |" for row in rows]
        lines.insert(1, "|---" * len(rows[0]) + "|")
        parts = [title, self.comment(path), "\n".join(lines) if len(rows) > 1 else ""]
        return "".join(f"\n{part}\n" for part in parts if part)

    def enum(
        self, enum: descriptor_pb2.EnumDescriptorProto, path: tuple[int, ...], level: str
    ) -> str:
        rows = [
            [f"`{value.name}`", self.comment((*path, VALUE_PATH, i))]
            for i, value in enumerate(enum.value)
        ]
        return self.section(f"{level} {enum.name}", path, [["Value", "Meaning"], *rows])

    def message(
        self, message: descriptor_pb2.DescriptorProto, path: tuple[int, ...], level: str = "##"
    ) -> str:
        rows = [self.field(each, (*path, FIELD_PATH, i)) for i, each in enumerate(message.field)]
        headings = ["Field", "Type", "Default", "Meaning"]
        enums = (
            self.enum(each, (*path, NESTED_ENUM_PATH, i), "###")
            for i, each in enumerate(message.enum_type)
        )
        nested = (
            self.message(each, (*path, NESTED_MESSAGE_PATH, i), "###")
            for i, each in enumerate(message.nested_type)
        )
        own = self.section(f"{level} {message.name}", path, [headings, *rows])
        return "".join([own, *enums, *nested])

    def field(self, field: Field, path: tuple[int, ...]) -> list[str]:
        options = self.options_class.FromString(field.options.SerializeToString())
        rule = options.Extensions[options.DESCRIPTOR.file.pool.FindExtensionByName("singa.rule")]
        comment = self.comment(path)
        if not (comment or rule.unused or rule.yields_to or field.type_name):
            self.undocumented.append(
                f"proto/singa/job.proto:{self.places[path].span[0] + 1}: {field.name}"
            )
        name = field.type_name.rpartition(".")[2]
        scalar = "path" if rule.path else Field.Type.Name(field.type).removeprefix("TYPE_").lower()
        kind = f"[{name}](#{name.lower()})" if name else scalar
        return [
            f"`{field.name}`",
            f"list of {kind}" if field.label == Field.LABEL_REPEATED else kind,
            f"`{field.default_value}`" if field.default_value and not rule.unused else "",
            " ".join([comment, *sentences_of(rule)]).strip(),
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say whether the page is current")
    check = parser.parse_args().check
    reference = Reference()
    page = reference.page()
    faults = [f"{place} needs a comment" for place in reference.undocumented]
    if not check:
        PAGE.write_text(page)
    elif not PAGE.exists() or PAGE.read_text() != page:
        faults.append(f"{PAGE.relative_to(ROOT)} is out of date; run scripts/job_reference.py")
    print(*faults, f"job reference: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
