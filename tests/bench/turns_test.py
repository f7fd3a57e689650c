"""Which sides `tenon bench` waits for, with workers that only pretend to take time."""

import collections
import math
from unittest import mock

import numpy as np
from absl.testing import absltest

from tensorflow_tenon._bench import compare, report, sides, turns, worker


class TurnsTest(absltest.TestCase):
    def compare(self, together=False, **behaviours):
        """Takes each side's first and later steps, in seconds, or the error that it gives."""
        self.waited = waited = collections.Counter()
        self.asked = asked = []
        by_title = {sides.SIDES[name].title: name for name in behaviours}

        class Pretender:
            is_over_limit = False

            def __init__(self, side, limit):
                self.name, self.limit = by_title[side.title], limit
                waited[self.name] += 0

            def ask(self, method, *arguments, limit=math.inf):
                asked.append(method)
                if isinstance(behaviours[self.name], str):
                    raise worker.WorkerError(behaviours[self.name])
                first, step = behaviours[self.name]
                if method == "first_step":
                    waited[self.name] += min(first, limit, self.limit)
                    if first > min(limit, self.limit):
                        self.is_over_limit = True
                        raise worker.WorkerError("over the limit")
                    return first, [np.ones(2)]
                if method == "burst":
                    times = [step] * (1 if step > arguments[1] else 3)
                    waited[self.name] += sum(times)
                    return times
                return {"peak_bytes": 1, "peak_flops": 1}.get(method)

            def stop(self):
                pass

        with mock.patch.object(turns, "Worker", Pretender):
            settings = turns.Settings(rounds=7, seconds=0, limit=180, batch_factor=1)
            if together:
                chosen = {name: sides.SIDES[name] for name in behaviours}
                taking = turns.Turns("model", chosen, settings, lambda: None)
                taking.load_together()
                return compare.measure(taking)
            return compare.compare("model", list(behaviours), settings, lambda: None)

    def rounds(self, result):
        return {side: figures.get("rounds") for side, figures in result["sides"].items()}

    def test_close_sides_take_every_turn_and_so_does_a_slow_tenon(self):
        result = self.compare(tenon=(1, 9), onednn_off=(1, 0.25), onednn_on=(1, 0.1), xla=(1, 20))
        self.assertEqual(self.rounds(result), dict(tenon=7, onednn_off=7, onednn_on=7, xla=7))

    def test_a_far_slower_side_keeps_the_figure_of_one_turn(self):
        result = self.compare(tenon=(1, 0.1), onednn_off=(1, 0.2), onednn_on=(9, 8), xla=(9, 8))
        self.assertEqual(self.rounds(result), dict(tenon=7, onednn_off=7, onednn_on=1, xla=1))
        self.assertEqual(self.waited["onednn_on"], 9 + 8)
        self.assertEqual(result["stock"], "onednn_off")
        self.assertEqual(result["sides"]["onednn_on"]["tenon_speedup"]["median"], 80)
        self.assertIn("model, xla: far slower, so stopped after round 1", report.table([result]))

    def test_an_endless_first_step_is_given_up_on_either_stock_side(self):
        for slow, quick in sides.STOCK, sides.STOCK[::-1]:
            stock = {side: (170, 170) if side == slow else (1, 0.2) for side in sides.STOCK}
            result = self.compare(tenon=(1, 0.1), **stock)
            self.assertEqual(self.waited[slow], 13)
            self.assertTrue(result["sides"][slow]["lost"])
            self.assertEqual(result["stock"], quick)
            self.assertTrue(report.is_sound(result))

    def test_the_faster_stock_is_waited_for_however_far_tenon_is_ahead(self):
        for off, on in (40, 100), (100, 40):
            result = self.compare(tenon=(1, 0.1), onednn_off=(off, off), onednn_on=(on, on))
            self.assertEqual(result["sides"][result["stock"]]["ms"], 40_000)
            self.assertEqual(self.rounds(result)[result["stock"]], 7)

    def test_sides_that_load_together_are_timed_only_once_all_have_loaded(self):
        behaviours = dict(tenon=(1, 0.1), onednn_off=(100, 100), onednn_on=(40, 40))
        result = self.compare(together=True, **behaviours)
        self.assertEqual(self.asked[:6], ["load"] * 3 + ["first_step"] * 3)
        self.assertEqual(self.asked[6], "load")  # A side that was given up gets a new process.
        self.assertEqual(result, self.compare(**behaviours))

    def test_an_error_that_stock_has_too_is_told_once(self):
        result = self.compare(tenon="KeyError: a", onednn_off="KeyError: b", onednn_on=(1, 1))
        self.assertEqual(report.table([result]), "model: KeyError: b")
        self.assertNotIn("onednn_on", self.waited)

    def test_an_error_of_tenons_alone_is_not_blamed_on_the_model(self):
        result = self.compare(tenon="KeyError: a", onednn_off=(1, 1), onednn_on=(1, 1))
        self.assertEqual(report.table([result]), "model, tenon: KeyError: a")
        self.assertFalse(report.is_sound(result))
