"""`python -m checker FILE.json`. The status is 0 for valid evidence, 1 for invalid, and 2 for a bad file."""

import argparse
import gzip
import sys
import traceback
import zlib

from .evidence import claim_of
from .reading import Invalid, Malformed, TooLarge, Unsupported, parsed, within

MAX_BYTES = 2**30


def main() -> int:
    parser = argparse.ArgumentParser("checker", description="Check a self-contained file of evidence.")
    parser.add_argument("file")
    arguments = parser.parse_args()
    try:
        with (gzip.open if arguments.file.endswith(".gz") else open)(arguments.file, "rb") as file:
            within(len(text := file.read(MAX_BYTES + 1)), MAX_BYTES, "bytes")
        claim = claim_of(parsed(text))
        words = claim.words([f"network {k} of the file" for k in range(len(claim.evidence.networks))], True)
        for obligation in claim.all_obligations():
            obligation()
    except Invalid as invalid:
        print(f"Invalid: {invalid}")
        return 1
    except (Malformed, TooLarge, Unsupported, OSError, EOFError, zlib.error) as error:
        print(f"checker: {error}", file=sys.stderr)
        return 2
    except Exception:
        traceback.print_exc()
        return 70
    print(f"Valid: the {claim.noun} {'proves' if claim.holds else 'refutes'}, {claim.setting}, that {words}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
