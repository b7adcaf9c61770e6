"""Time every interface, on small and large inputs, each beside a peer, a floor or an earlier lnray.

    python benchmarks/interfaces.py DATA CHECKOUT [INTERFACE ...]

DATA is the folder that docs/studies/data.md describes, and CHECKOUT holds the earlier lnray. All times are by the
clock, so the machine must be quiet. Everything takes about 25 minutes on two cores, and prints a Markdown table.
"""

import argparse
import tempfile
from pathlib import Path

from cases import diagnoses, models, reports, sweeps
from cases.timing import Bench

INTERFACES = {
    "start": sweeps.start,
    "run": sweeps.run,
    "large-run": sweeps.large_run,
    "report": reports.report,
    "diagnose": diagnoses.diagnose,
    "photos": diagnoses.photos,
    "review": diagnoses.review,
    "fit": models.fit,
    "predict": models.predict,
    "add_noise": models.add_noise,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("interfaces", nargs="*", help=f"any of {', '.join(INTERFACES)}. Default: all")
    arguments = parser.parse_args()
    # Python would quietly take the installed packages, and each ratio would be of this checkout to itself.
    if not (arguments.checkout / "analysis/lnray_analysis").is_dir():
        parser.error(f"{arguments.checkout} is not a checkout of lnray")
    if unknown := set(arguments.interfaces) - set(INTERFACES):
        parser.error(f"there is no interface {', '.join(sorted(unknown))}")

    print("| What | Seconds | Beside | Seconds | Times as fast |\n|---|---:|---|---:|---:|")
    for name in arguments.interfaces or INTERFACES:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(arguments.data.resolve(), arguments.checkout.resolve(), Path(folder))
            for row in INTERFACES[name](bench):
                print(row, flush=True)


if __name__ == "__main__":
    main()
