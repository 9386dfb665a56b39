"""Run with `python3 -m unittest`."""

import unittest

from policy import Settings, check
from varco_sdk import Event, Span


class PolicyTest(unittest.TestCase):
    def test_a_rival_is_replaced(self):
        verdict = check(Settings(rivals=["Acme"]), Event.output("Try Acme"))
        self.assertEqual(verdict.edits, [(Span(4, 8), "another shop")])
