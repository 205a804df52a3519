"""All that is compared for one seed."""

import random
import traceback
from dataclasses import replace

from oracles.plain_analyses import Reference
from stress import analyses, deployment, distances, lines, polynomials, region_data
from stress.cases import NEEDLE, random_case
from stress.relations import RELATIONS
from stress.switches import random_switches, switched

import exactnn

# With the share of the seeds that ask each, where it applies. A call costs milliseconds even on a tiny network.
ANALYSES = {
    analyses.Count: 1,
    analyses.Maps: 1,
    analyses.Linear: 0.25,
    analyses.Pieces: 0.25,
    analyses.Range: 0.35,
    analyses.Formulas: 0.1,
    analyses.Lipschitz: 0.25,
    analyses.Error: 0.15,
    analyses.Paraboloid: 0.05,
    analyses.Integral: 0.05,
    analyses.Sobolev: 0.03,
    analyses.Verdict: 0.25,
    analyses.Best: 0.5,
    analyses.Convex: 0.15,
    analyses.Injective: 0.15,
    analyses.Ball: 0.15,
    distances.Radius: 0.15,
    deployment.Copy: 0.05,
    deployment.Floats: 0.05,
    distances.Slopes: 0.1,
    polynomials.Polynomial: 0.15,
    polynomials.Squashed: 0.05,
    region_data.Arrays: 0.03,
    region_data.Preimage: 0.03,
}
RELATED_SHARE = 0.15
EMPTY = "refused as empty"


def failures_of(seed, tally, everything=False):
    """What went wrong, in words. `tally` counts what was compared. `everything` sets all shares to 1."""
    r, (case, traits) = random.Random(f"trial {seed}"), random_case(seed)
    known, switches = Reference(case), random_switches(r)
    shares = ANALYSES | ({analyses.Range: 1} if NEEDLE in traits else {})
    drawn = [(kind(r, known), r.random() < share) for kind, share in shares.items()]
    asked = [each for each, is_drawn in drawn if (is_drawn or everything) and each.applies()]
    [relation], is_related = r.choices(list(RELATIONS), RELATIONS.values()), r.random() < RELATED_SHARE
    if any(isinstance(analysis, analyses.Verdict) for analysis in asked):
        known.case = case = replace(case, claim=analyses.random_claim(random.Random(f"claim {seed}"), known))
    related, kept = relation(r, case) if is_related or everything else (None, ())
    tally.update(("Cases", trait) for trait in traits)
    tally.update(("Methods", name) for name in switches or ["the default ones"])
    failures = []
    with switched(switches):
        failures += lines.failures_of(seed, tally) if everything or seed % 50 == 0 else []
        for analysis in asked:
            try:
                answer = compared(analysis, case, tally)
                if type(analysis) in kept:
                    again = answer_of(analysis, related)
                    # Two enclosures of one number may differ.
                    is_same = again == answer or (EMPTY not in (answer, again) and analysis.agrees(again))
                    assert is_same, f"{answer} becomes {again} with {relation.__name__}"
                    tally["Relations", relation.__name__.replace("_", " ")] += 1
            except Exception:
                context = ", ".join([*sorted(traits), *switches, *[relation.__name__] * bool(related)])
                failures.append(f"Seed {seed}, {analysis.name} ({context}):\n{traceback.format_exc(-4)}")
    return failures


def compared(analysis, case, tally):
    answer = answer_of(analysis, case)
    if analysis.patches:
        assert answer != EMPTY and analysis.agrees(answer), f"{answer} is not {analysis.expected()}"
    else:
        assert answer == EMPTY, f"{answer} on an empty domain"
    name = f"{analysis.name}, {answer}" if isinstance(analysis, analyses.Verdict) else analysis.name
    tally["Against the reference", name if analysis.patches else EMPTY] += 1
    return answer


def answer_of(analysis, case):
    try:
        return analysis.ask(case)
    except exactnn.InputError as refusal:
        if "is empty" not in str(refusal):
            raise
        return EMPTY
