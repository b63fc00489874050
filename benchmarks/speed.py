"""Every speed benchmark, each in a process of its own. Run one of the scripts itself to change its sizes.

python benchmarks/speed.py --data TASKS --text PROSE
"""

import subprocess
import sys
from pathlib import Path

from timing import parser_for

# Each script, and the folders that it reads.
PARTS = {
    "classify_speed": ["data"],
    "generate_speed": ["data"],
    "interfaces": ["data"],
    "setfit_speed": ["data"],
    "files": [],
    "service": ["data"],
    "metatrain_speed": ["data"],
    "paper_speed": ["data"],
    "t5_speed": ["data"],
    "t5_text": ["text"],
    "cleaning": ["data", "text"],
}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--text", type=Path, required=True, help="a folder of .txt files")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()

    failed = []
    for part in args.only:
        print(f"\n## {part}", flush=True)
        folders = [f"--{name}={getattr(args, name)}" for name in PARTS[part]]
        if subprocess.call([sys.executable, Path(__file__).with_name(f"{part}.py"), *folders]):
            failed.append(part)
    if failed:
        sys.exit(f"These failed or missed a target: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
