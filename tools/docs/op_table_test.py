"""docs/ops.md is what the generator writes today."""

from absl.testing import absltest

from tools.docs import op_table


class OpTableTest(absltest.TestCase):
    def test_the_page_is_current(self):
        page = op_table.PAGE.read_text()
        self.assertIn("The lists are for TensorFlow", page)
        if op_table.RELEASE_LINE not in page:
            self.skipTest("the page is for another release of TensorFlow")
        self.assertEqual(page, op_table.render(), "run: tools/bazel run //tools/docs:op_table")

    def test_each_route_has_its_ops(self):
        _, tuned, host, cpu = op_table.render().split("\n## ")
        for op, section in [("`MatMul`", tuned), ("`Cholesky`", host), ("`StringJoin`", cpu)]:
            self.assertEqual([part for part in (tuned, host, cpu) if op in part], [section], op)
