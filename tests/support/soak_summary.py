"""A soak's outcome, in a few lines."""

from collections import Counter

from tests.support.soak_plan import FAULTS


def summary(runs, readings, took_s):
    steps = [step for run in runs for step in run.campaign["steps"]]
    lines = [
        f"{len(runs)} campaigns in {took_s:.0f} s: {tally(map(ending, runs))}",
        f"{len(steps)} steps, {sum(step['attempt'] > 1 for step in steps)} of them retries: "
        + verdicts(steps),
        f"{'fault':24}{'dealt':>6}{'struck':>7}  campaigns",
    ]
    for fault in (None, *FAULTS):
        its = [run for run in runs if run.trial.fault == fault]
        struck = sum(run.struck for run in its)
        lines.append(f"{fault or 'none':24}{len(its):6}{struck:7}  {tally(map(ending, its))}")
    for trait in (lambda run: run.cluster.kind, lambda run: run.trial.shape):
        for name in sorted(set(map(trait, runs))):
            its = [run for run in runs if trait(run) == name]
            lines.append(f"{name:24}{len(its):6}{'':7}  {tally(map(ending, its))}")
    if errors := sorted((r.off_kernel, r.where) for r in readings if r.off_kernel is not None):
        lines.append(
            f"{len(errors)} valid IOPS against the kernel's count: median error "
            f"{errors[len(errors) // 2][0]:.1%}, worst {errors[-1][0]:.1%} in {errors[-1][1]}"
        )
    if causes := [each.cause for each in readings if each.cause]:
        lines.append(f"over 3%, and explained in the log: {tally(causes)}")
    return "\n".join(lines)


def ending(run):
    status = run.campaign["status"]
    if status != "completed":
        return status
    verdicts = {step["verdict"] for step in run.campaign["steps"] if step["status"] == "completed"}
    return next((worst for worst in ("invalid", "suspect", "valid") if worst in verdicts), status)


def verdicts(steps):
    """A preparation has no figures, so its verdict is left out."""
    return tally(
        f"{step['status']}/{'prepare' if step['kind'] == 'prepare' else step['verdict']}"
        for step in steps
    )


def blames_itself(campaign):
    errors = " ".join(each["error"] or "" for each in (campaign, *campaign["steps"]))
    return any(words in errors for words in ("of its own", "fault in the agent", "report this"))


def tally(words):
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())
