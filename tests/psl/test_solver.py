import numpy as np
import pytest

from kglib.errors import InputError
from kglib.psl import Penalties, PslSettings, consensus, fit_weights, pushes, solve
from kglib.psl.chunks import Chunk
from kglib.psl.ground_rules import concatenate
from kglib.psl.placement import deal
from tests.psl.exact import judge, optimum, random_problem, rows_of

NO = [False, False, False]


def assert_optimal(rows, penalties, values, report):
    best = judge(rows, penalties, optimum(rows, penalties, len(values)))[0]
    objective, violation = judge(rows, penalties, values)
    assert report.converged and violation <= 1e-4
    assert objective == pytest.approx(best, rel=1e-4, abs=1e-7)
    assert (report.objective, report.violation) == pytest.approx((objective, violation))
    assert report.objective - report.gap <= best + 1e-6


@pytest.mark.parametrize("squared", [0, 0.5, 1])
def test_random_problems_match_the_exact_optimum(squared):
    for seed in range(25):
        rows, penalties, count = random_problem(seed, size=3 + seed, squared=squared)
        found = solve(rows, penalties, np.zeros(count))
        assert_optimal(rows, penalties, found.values, found.report)


def test_a_problem_large_enough_to_leave_rows_out():
    rows, penalties, count = random_problem(0, count=40, size=3500)
    found = solve(rows, penalties, np.zeros(count))
    assert_optimal(rows, penalties, found.values, found.report)


def test_interleaved_components_are_solved_apart():
    rows, penalties, count = random_problem(1)
    twins = concatenate([rows._replace(atoms=3 * rows.atoms + shift) for shift in (1, 0)])
    found = solve(twins, penalties, np.full(3 * count, 0.25))
    assert_optimal(twins, penalties, found.values, found.report)
    assert found.report.components == 2 + count
    assert (found.values[2::3] == 0.25).all()


def test_the_same_input_gives_the_same_values_and_a_warm_start_no_work():
    rows, penalties, count = random_problem(2)
    first, second = (solve(rows, penalties, np.zeros(count)) for _ in range(2))
    assert (first.values == second.values).all()
    assert solve(rows, penalties, first.values, duals=first.duals).report.iterations == 0 < first.report.iterations


def test_pushes_cancel_inside_the_box():
    rows, penalties, count = random_problem(3)
    found = solve(rows, penalties, np.zeros(count))
    atoms, _, push = pushes(rows, found.duals)
    inside = (found.values > 0.01) & (found.values < 0.99)
    assert np.abs(np.bincount(atoms, push, count)[inside]).max() < 1e-3 * np.abs(push).max()


def test_stopping_early_is_reported():
    rows, penalties, count = random_problem(4)
    report = solve(rows, penalties, np.zeros(count), PslSettings(max_iterations=2)).report
    assert not report.converged and report.violated_constraints and report.iterations == 2


def test_a_weight_of_zero_and_no_rows():
    rows = rows_of([(0, 1, {0: -1}), (1, 0, {0: 1}), (2, -0.5, {0: 1})])
    penalties = Penalties([0, 0, 1], [True, False, True], [False, False, True])
    assert solve(rows, penalties, [0]).values == pytest.approx([0.5], abs=1e-4)
    assert solve(rows._make([[0], [], [], [], []]), penalties, [0.3]).values == [0.3]


def clashing():
    """x0 ≥ 0.8, x0 ≤ x1 ≤ ... ≤ x5 and x5 ≤ 0.5, beside a hard rule that is not to blame."""
    chain = [(1, 0, {atom: 1, atom + 1: -1}) for atom in range(5)]
    rows = rows_of([(0, 0.8, {0: -1}), *chain, (2, -0.5, {5: 1}), (3, -0.9, {3: 1})])
    return rows, Penalties([np.inf] * 4, [False] * 4, [False] * 4).typed(), 6


def test_contradictory_rules_are_singled_out():
    rows, penalties, count = clashing()
    assert optimum(rows, penalties, count) is None
    assert solve(rows, penalties, np.zeros(count)).report.contradictory_rules == (0, 1, 2)
    assert {0, 1, 2} <= set(solve_split(rows, penalties, count, 3)[1].contradictory_rules)


@pytest.mark.parametrize("row", [(0, 0, {5: 1}), (7, 0, {0: 1}), (0, np.nan, {0: 1})])
def test_arrays_that_do_not_fit_are_refused(row):
    with pytest.raises(InputError):
        solve(rows_of([row]), Penalties([1, 1, 1], NO, NO), [0])


def solve_split(rows, penalties, count, parts):
    whole, settings = Chunk(rows, np.arange(count), np.arange(len(rows.rules))), PslSettings()
    order = np.argsort(rows.atoms[rows.starts[:-1]], kind="stable")
    blocks = [whole.subset(chosen) for chosen in np.array_split(order, parts)]

    def run_round(orders):
        return [
            consensus.solve_block(b.rows, penalties, order, settings)[0]
            for b, order in zip(blocks, orders, strict=True)
        ]

    held = consensus.weight_on_atoms(rows, penalties, count)
    values, _, report = consensus.reach_consensus(
        [block.ids for block in blocks], held, np.zeros(count), run_round, settings
    )
    return values, report


@pytest.mark.parametrize(("seed", "squared"), list(enumerate([0, 0.5, 0.5, 1, 1])))
def test_eight_blocks_agree_on_the_exact_optimum(seed, squared):
    rows, penalties, count = random_problem(seed, squared=squared)
    assert_optimal(rows, penalties, *solve_split(rows, penalties, count, 8))


def test_only_components_too_large_for_a_task_are_cut():
    random = np.random.default_rng(0)
    component = np.concatenate([random.integers(300, size=1000), np.full(400, 300)])
    loads = random.integers(1, 6, len(component))
    tasks = deal(component, loads, capacity=200, fill=200)
    assert np.bincount(tasks - tasks.min(), loads).max() <= 205
    assert all(len(set(tasks[component == label])) <= 1 for label in range(300))
    assert ((tasks < 0) == (component == 300)).all()


def test_learning_trusts_the_telling_source_over_the_noisy_one():
    random = np.random.default_rng(0)
    truth = (random.random(400) < 0.5).astype(float)
    sources = [np.clip(0.2 + 0.6 * truth + random.normal(0, 0.15, 400), 0, 1), random.random(400)]
    rows = rows_of([(rule, -seen[atom], {atom: 1}) for rule, seen in enumerate(sources) for atom in range(400)])
    written = Penalties([0.2, 1], [True, True], [True, True])
    learned = fit_weights(rows, written, np.where(np.arange(400) < 200, truth, np.nan))
    before, after = (((solve(rows, p, np.zeros(400)).values > 0.5) == truth)[200:].mean() for p in (written, learned))
    assert learned.weights[0] > 3 * learned.weights[1]
    assert before < 0.75 < 0.93 < after
