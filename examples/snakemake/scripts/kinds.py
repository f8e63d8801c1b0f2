"""Counts a VCF file's variants by kind."""

from collections import Counter
from pathlib import Path
from typing import Any

snakemake: Any  # Snakemake defines it ahead of this script

lines = Path(snakemake.input[0]).read_text().splitlines()  # noqa: F821
kinds = Counter("indel" if "INDEL" in line else "snp" for line in lines if not line.startswith("#"))
Path(snakemake.output[0]).write_text("".join(f"{kind}\t{count}\n" for kind, count in sorted(kinds.items())))  # noqa: F821
