"""How detection is scored, for every figure in the docs.

Each capture is replayed alone with default settings. A hit is an alert whose src_ip is one of the capture's attackers,
or for a flood whose dest_ip is one of its victims. Every alert on a benign capture is false, and so is one that blames
a victim. Anything else is counted as "other", and a second hit of one kind as a repeat.
"""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path


def data_folder():
    if "HIVEGATE_DATA" not in os.environ:
        sys.exit("Set HIVEGATE_DATA to the folder of public data")
    return Path(os.environ["HIVEGATE_DATA"])


def is_hit(alert, kind, attackers, victims):
    return alert["src_ip"] in attackers or (kind == "flood" and alert["dest_ip"] in victims)


@dataclass
class Score:
    attacks: int = 0
    found: int = 0
    right_kind: int = 0
    false: int = 0
    other: int = 0
    repeats: int = 0
    notes: list = field(default_factory=list)

    def add(self, name, alerts, kind, attackers=(), victims=()):
        hits = [alert for alert in alerts if kind != "benign" and is_hit(alert, kind, attackers, victims)]
        kinds = [alert["hivegate"]["kind"] for alert in hits]
        if kind != "benign":
            self.attacks += 1
            self.found += bool(hits)
            self.right_kind += kind in kinds
            self.repeats += max(len(hits) - 1, 0)
            if kinds != [kind]:
                self.notes.append(f"{name}: {', '.join(kinds) or 'missed'}")
        for alert in alerts:
            if alert not in hits:
                false = kind == "benign" or alert["src_ip"] in victims
                self.false += false
                self.other += not false
                self.notes.append(f"{name}: {'FALSE' if false else 'other'}: {alert['hivegate']['summary']}")

    def row(self, title):
        figures = (f"{self.found} of {self.attacks}", self.right_kind, self.false, self.other, self.repeats)
        return f"| {title} | {' | '.join(map(str, figures))} |"


HEADER = "| Detector | Found | Right kind | False alerts | Other | Repeats |\n|---|---|---|---|---|---|"
