"""The labelling page: how soon it shows groups, how soon an edit shows, and how honest its estimate is.

python benchmarks/labelling.py first DATA
python benchmarks/labelling.py edit
python benchmarks/labelling.py fairness DATA
python benchmarks/labelling.py estimate DATA/caltech101 DATA/eurosat ...
"""

from __future__ import annotations

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from support import features_of, generated, photographs, seconds

from classrep import Classifier, Settings
from classrep.features.embedded import Embedded
from classrep.images.item import Item
from classrep.labelling import actions, offers
from classrep.labelling.desk import Desk, State
from classrep.labelling.pile import Picture
from classrep.serve import Policy, Store, run
from classrep.threads import batches, serial_blas

PILE, CLASSES, EACH, EXAMPLES = 5000, 100, 500, 24
QUESTIONS = (30, 60, 120)


@contextmanager
def served(*words: object) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "classrep", *map(str, words), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
            yield httpx.Client(base_url=address, timeout=600, trust_env=False)
        finally:
            process.kill()


def first(scratch: Path, data: Path) -> None:
    """From starting the command to the first group's thumbnails, with no feature cache."""
    sources = sorted(path for name in ("caltech101", "trash", "grocery") for path in data.glob(f"{name}/*/*/*"))[:PILE]
    for kind in ("small", "12-megapixel"):
        (folder := scratch / kind).mkdir()
        if kind == "small":
            for number, source in enumerate(sources):
                shutil.copy(source, folder / f"{number}{source.suffix}")
        else:
            # Only the first hundred or so are read in time, so the others may be the same files under more names.
            made = photographs(list(map(str, sources[::25])), folder)
            for number in range(len(made), PILE):
                (folder / f"{number}.jpg").hardlink_to(made[number % len(made)])
        start = time.perf_counter()
        with served("label", folder, "-o", scratch / f"{kind}.crl", "--no-cache") as client:
            while not (groups := client.post("/v1/pile/groups", json={"count": 4}).json()):
                time.sleep(0.4)
            for image in groups[0]["ids"]:
                client.get(f"/v1/pile/images/{image}").raise_for_status()
            read = client.get("/v1/pile").json()["counts"]["all"]
            print(f"{len(sources):,} {kind} photos: first group in {time.perf_counter() - start:.1f} s, of {read} read")


def edit(scratch: Path) -> None:
    """What the page does for an edit, over HTTP: label, list the images afresh, and fetch a screenful of answers."""
    blank, by_class = Classifier(), defaultdict(list)
    desk = Desk(Store(scratch / "m.crl", Settings(), blank))
    for rows in batches(generated(CLASSES, EACH, blank.space.width), 6250):
        desk.add([Picture(str(row.id), Embedded(Item(b""), row.id, row.features)) for row in rows], blank.space)
        for row in rows:
            by_class[row.label].append(f"{row.id:016x}")
    desk.start([])
    address, names = [], list(by_class)
    options = {"desk": desk, "on_ready": address.append}
    threading.Thread(target=run, args=(desk.store, Policy(), 0), kwargs=options, daemon=True).start()
    while not address:
        time.sleep(0.1)
    client = httpx.Client(base_url=f"{address[0]}/v1/pile", timeout=600, trust_env=False)

    def label(ids: dict[str, list[str]]) -> None:
        body = {"assignments": [{"ids": own, "labels": [name]} for name, own in ids.items()], "new": list(ids)}
        client.post("label", json=body).raise_for_status()

    def wait() -> None:
        while (status := client.get(str(client.base_url)[:-1]).json())["unanswered"] or not status["is_saved"]:
            time.sleep(0.4)

    def shown_edit(name: str) -> None:
        label({name: by_class[name][:EXAMPLES]})
        ids = client.get("images", params={"label": name}).json()
        details = client.post("details", json={"ids": ids[:60]}).json()
        assert len(ids) > EACH / 2 and all(each["guess"] == [name] for each in details)

    label({name: by_class[name][:EXAMPLES] for name in names[:-10]})
    wait()
    times = []
    for name in names[-10:]:  # Most come while the model of the edit before is still being derived.
        times.append(seconds(lambda name=name: shown_edit(name)))
        time.sleep(0.7)
    print(f"A new class's answers: median {np.median(times):.2f} s, worst {max(times):.2f} s")
    print(f"Then the model's own, for all {CLASSES * EACH:,}: {seconds(wait):.1f} s")
    print(f"The next groups: {seconds(lambda: client.post('groups', json={'count': 1})):.2f} s")
    print(f"The table: {seconds(lambda: client.get('answers.csv').raise_for_status()):.1f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def fairness(scratch: Path, data: Path) -> None:
    """One small request, while 16 clients each keep sending eight 12-megapixel photos at a time."""
    sources = sorted(data.glob("butterflies/train/*/*"))
    large = [("images", Path(path).read_bytes()) for path in photographs(list(map(str, sources[:8])), scratch)]
    Classifier.from_folder(data / "butterflies/train").save(scratch / "m.crl")
    with served("serve", scratch / "m.crl") as client:
        stop, times = threading.Event(), []

        def keep_sending() -> None:
            while not stop.is_set():
                client.post("/v1/predict", files=large).raise_for_status()

        senders = [threading.Thread(target=keep_sending) for _ in range(16)]
        for sender in senders:
            sender.start()
        for source in sources[:20]:
            time.sleep(0.5)
            times.append(
                seconds(lambda source=source: client.post("/v1/predict", files={"images": source.read_bytes()}))
            )
        stop.set()
        for sender in senders:
            sender.join()
    print(f"The small request: median {np.median(times):.2f} s, worst {max(times):.2f} s")


def answered(desk: Desk) -> State:
    while len((state := desk.current()).unanswered) or not desk.notebook.is_saved:
        time.sleep(0.02)
    return state


def session(scratch: Path, folder: Path, seed: int) -> Iterator[dict[str, float]]:
    """Label a long-tailed pile by the true labels: half as many groups as there are classes, and then questions."""
    found, rng = features_of(folder), np.random.default_rng(seed)
    features, truth = np.concatenate([found.train, found.test]), np.concatenate([found.labels, found.truth])
    ids, firsts = np.unique(np.concatenate([found.ids, found.test_ids]), return_index=True)
    features, truth = features[firsts], truth[firsts]
    classes = [rng.permutation(np.flatnonzero(truth == name)) for name in rng.permutation(np.unique(truth))]
    classes.sort(key=len, reverse=True)
    sizes = np.geomspace(len(classes[0]), len(classes[0]) / 10, len(classes)).round().astype(int)
    rows = np.concatenate([own[:size] for own, size in zip(classes, sizes, strict=True)])
    truth, ids = truth[rows].tolist(), ids[rows].tolist()
    desk = Desk(Store(Path(tempfile.mkdtemp(dir=scratch), "m.crl"), Settings(threads=1), Classifier(found.space)))
    desk.add([Picture("", Embedded(Item(b""), *each)) for each in zip(ids, features[rows], strict=True)], found.space)
    desk.start([])

    def label(own: list[int], *, is_check: bool = False) -> None:
        name = truth[own[0]]
        actions.label(desk, [actions.Assignment([ids[row] for row in own], [name])], new=[name], is_check=is_check)

    def right(state: State) -> float:
        return np.mean([state.labels.get(row, state.guesses.names(row)) == (name,) for row, name in enumerate(truth)])

    def outcome(questions: int) -> Iterator[dict[str, float]]:
        state = answered(desk)
        if (estimate := offers.estimate_of(state, desk.notebook.checks)) is not None:
            yield {
                "questions": questions,
                "true": right(state),
                "apart": np.mean(offers.mask_of(state, "unknown") | offers.mask_of(state, "unsure")),
                "labelled": state.is_labelled.mean(),
                "alone": offers.estimate_of(state, []).right,
            } | vars(estimate)

    shown = ticked = 0
    while len(desk.state.model.classes) < max(2, len(classes) // 2):
        for group in offers.groups(answered(desk), min(max(len(classes) // 4, 1), 12)):
            rows, fringe = (
                [row for row in each.tolist() if truth[row] == truth[group.rows[0]]]
                for each in (group.rows, group.fringe)
            )
            label(rows + fringe)
            shown, ticked = shown + len(group.rows), ticked + len(rows)
    quick = right(desk.current())
    print(
        f"  groups {ticked / shown:.0%} pure; quick answers {quick:.1%} right, the model's {right(answered(desk)):.1%}"
    )
    yield from outcome(0)
    for asked in range(6, QUESTIONS[-1] + 1, 6):
        # A pile that is mostly labelled would flatter the estimate.
        if len(desk.state.labels) > 0.7 * len(ids):
            break
        for row, is_check in offers.questions(answered(desk), 6, [], rng):
            label([row], is_check=is_check)
        if asked in QUESTIONS:
            yield from outcome(asked)
    desk.close()


def estimate(scratch: Path, folders: list[Path], seeds: list[int]) -> None:
    outcomes = defaultdict(list)
    for folder in folders:
        for seed in seeds:
            print(f"{folder.name}, seed {seed}")
            for each in session(scratch, folder, seed):
                outcomes[each["questions"]].append(each)
                print("   ", ", ".join(f"{name} {value:.3g}" for name, value in each.items()), flush=True)
    for questions, own in outcomes.items():
        gaps, alone = (100 * np.array([each[name] - each["true"] for each in own]) for name in ("right", "alone"))
        held = sum(each["low"] <= each["true"] <= each["high"] for each in own)
        print(
            f"After {questions} questions: mean gap {np.abs(gaps).mean():.1f} points (bias {gaps.mean():+.1f}, worst "
            f"{np.abs(gaps).max():.1f}; unchecked {np.abs(alone).mean():.1f}); range held {held} of {len(own)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["first", "edit", "fairness", "estimate"])
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[2])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, serial_blas():
        if arguments.measure == "estimate":
            estimate(Path(temporary), arguments.data, arguments.seeds)
        else:
            {"first": first, "edit": edit, "fairness": fairness}[arguments.measure](Path(temporary), *arguments.data)
