"""One round for one network, as a state machine. It does no I/O, and is told the time.

    updates -> trial -> the end
                ^ |
                | v
               mend

Each phase asks some gateways, and closes when they have answered or at its deadline. docs/protocol.md has the reasons.
"""

import math
import random
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from hivegate_trainer.federation import packing
from hivegate_trainer.federation.packing import MAX_GRAFTS, Model
from hivegate_trainer.federation.reference import Marks, Reference
from hivegate_trainer.federation.rules import Rule, Update
from hivegate_trainer.federation.turns import SEVERAL, Ledger, Offer, choose
from hivegate_trainer.federation.vectors import Vector, flatten, unflatten
from hivegate_trainer.grafts import pushed_classes

Phase = Literal["updates", "trial", "mend"]
Outcome = Literal["adopted", "rejected", "nothing new", "no quorum"]
Verdict = Literal["fine", "doubt", "harm", "loses"]
"""`doubt` rests on quiet history, `harm` on labels, and `loses` on a labelled attack that is no longer found."""

MAX_ROWS = 1_000_000
MAX_GRAFTS_EACH = MAX_GRAFTS // 2
_MAX_MENDS = 3
_MAX_HELD_WEIGHTS = 25_000_000
"""Of all updates of a round together. It bounds the coordinator's memory."""
_LONGEST_STEP = 0.75
"""Of an update, as a share of the length of the model's weights."""
_LONGEST_GRAFT = 500.0
_ALIKE = 0.9
"""The cosine from which two grafts are taken for the same lesson."""
_ROWS_OVER_MEDIAN = 10


class Terms(NamedTuple):
    rule: Rule
    deadline_s: float
    quorum: float
    most_asked: int


class Released(NamedTuple):
    model: Model
    first: Marks
    """Of the model that the fleet began with."""
    teachers: Mapping[str, int]
    """Those whose updates are in the model, oldest first, with how many."""
    held: Collection[tuple[str, str]] = ()
    """Gateways with their lessons that were rolled back."""


class Claim(NamedTuple):
    """What a gateway says of its update."""

    offer: Offer
    rows: int
    gain: float


class Vote(NamedTuple):
    verdict: Verdict
    taught: bool
    """Whether the candidate mends mistakes on the voter's own labels, of the kind that is on trial."""


@dataclass
class Result:
    outcome: Outcome = "nothing new"
    detail: str = ""
    model: Model | None = None
    """The last candidate. Its marks and lessons follow."""
    marks: Marks | None = None
    lessons: list[tuple[str, Offer]] = field(default_factory=list)
    asked: int = 0
    answered: int = 0
    updates: int = 0
    votes: dict[str, int] = field(default_factory=dict)
    exclusions: list[tuple[str, str]] = field(default_factory=list)


def quorum_of(members: int, terms: Terms) -> int:
    return max(math.ceil(terms.quorum * min(members, terms.most_asked)), 1)


class Round:
    """`present` maps the gateways that can take part now to what each offers. `members` counts the absent ones too."""

    def __init__(
        self,
        released: Released,
        reference: Reference,
        terms: Terms,
        ledger: Ledger,
        present: Mapping[str, Offer | None],
        members: int,
        now_s: float,
        rng: random.Random,
    ) -> None:
        self._released, self._reference, self._ledger, self._rng = released, reference, ledger, rng
        self.grafting = terms.rule.abstains and released.model.network == "flow"
        self._shapes = released.model.update_shapes(graft=self.grafting)
        room = _MAX_HELD_WEIGHTS // sum(map(math.prod, self._shapes.values()))
        self._terms = terms._replace(most_asked=min(terms.most_asked, room))
        self._quorum = quorum_of(members, self._terms)
        self._offers = ledger.eligible(present, now_s)
        self._objectors: list[str] = []
        self._menders: list[str] = []
        self.result, self.over = Result(), False
        self._sound = released.model, self.result.marks
        """The last candidate that no mend has spoiled."""
        self.model = released.model
        """What is trained from, or voted on."""
        self.kind = "attack"
        """Of the lesson on trial."""
        self._open("updates", choose(present, ledger.queue(self._offers, now_s), self._terms.most_asked, rng), now_s)
        self.result.asked = len(self.asked)

    def _open(self, phase: Phase, asked: Collection[str], now_s: float) -> None:
        self.phase, self.asked, self.awaited = phase, frozenset(asked), set(asked)
        self.ticket = self._rng.randbytes(8).hex()
        """Names the phase. An answer under another ticket is late or replayed."""
        self.deadline_s = now_s + self._terms.deadline_s
        self._updates: dict[str, tuple[Claim, Vector]] = {}
        self._votes: dict[str, Vote] = {}

    @property
    def update_bytes(self) -> int:
        return packing.packed_size(self._shapes)

    def _admits(self, gateway: str, ticket: str, *, vote: bool) -> bool:
        """Only the first answer of a gateway that was asked counts."""
        if self.over or ticket != self.ticket or vote != (self.phase == "trial") or gateway not in self.awaited:
            return False
        self.awaited.remove(gateway)
        return True

    def take_update(self, gateway: str, ticket: str, claim: Claim | None, data: bytes) -> bool:
        """Without a claim, the gateway abstains. Returns whether the answer was awaited."""
        if not self._admits(gateway, ticket, vote=False):
            return False
        if claim:
            try:
                self._updates[gateway] = claim, self._checked(gateway, claim, data)
            except ValueError as error:
                self.result.exclusions.append((gateway, f"Its update was refused: {error}"))
        return True

    def take_vote(self, gateway: str, ticket: str, vote: Vote | None) -> bool:
        """Without a vote, the gateway could not try the candidate, and does not count towards the quorum."""
        if (admitted := self._admits(gateway, ticket, vote=True)) and vote:
            self._votes[gateway] = vote
        elif admitted:
            self.asked -= {gateway}
        return admitted

    def give_up(self, cause: str) -> None:
        self._end("rejected", cause)

    def dismiss(self, gateway: str) -> None:
        """For a gateway that was revoked or found cloned: nothing that it said in this round counts."""
        self.awaited.discard(gateway)
        self.asked -= {gateway}
        self._updates.pop(gateway, None)
        self._votes.pop(gateway, None)
        if gateway in (*dict(self.result.lessons), *self._menders):
            self.give_up("a gateway that had a part in it is no longer trusted")

    def _checked(self, gateway: str, claim: Claim, data: bytes) -> Vector:
        if (gateway, claim.offer.lesson) in self._released.held:
            raise ValueError("that lesson was rolled back")
        if not 0 < claim.rows <= MAX_ROWS or not -1 <= claim.gain <= 1:
            raise ValueError("its count of rows or its gain cannot be true")
        if self._terms.rule.abstains and claim.gain <= 0:
            raise ValueError("it gains nothing")
        tensors = packing.unpack(data, self._shapes)
        longest = _LONGEST_GRAFT if self.grafting else _LONGEST_STEP * np.linalg.norm(flatten(self.model.trunk))
        if np.linalg.norm(step := flatten(tensors)) > longest:
            raise ValueError("it is too large a step")
        if self.grafting:
            pushed = pushed_classes(tensors).tolist()
            if not pushed or (pushed != [0] if claim.offer.kind == "benign" else 0 in pushed):
                raise ValueError(f"it is not about the {claim.offer.kind} traffic that it claims")
            if len(self.model.grafts) >= MAX_GRAFTS or self._released.teachers.get(gateway, 0) >= MAX_GRAFTS_EACH:
                raise ValueError("the model has no room for more lessons; see `hivegate fleet import`")
        if fault := self._reference.fault(self._reference.marks(self._stepped(step)), self._released.first):
            raise ValueError(fault)
        return step

    def _stepped(self, step: Vector) -> Model:
        """The model after a step, rounded as it will travel."""
        model, tensors = self.model, unflatten(step, {name: np.empty(shape) for name, shape in self._shapes.items()})
        if self.grafting:
            model = model._replace(grafts=(*model.grafts, tensors))
        else:
            model = model._replace(trunk={name: array + tensors[name] for name, array in model.trunk.items()})
        return Model.unpack(model.network, model.pack())

    def advance(self, now_s: float, present: Collection[str]) -> None:
        """Close the phase if it is due. It does not wait for a gateway that has left, unless it needs that answer."""
        answered, needed = len(self.asked) - len(self.awaited), 1 if self.phase == "mend" else self._quorum
        vital = self._guardians() | set(dict(self.result.lessons)) if self.phase == "trial" else set()
        waiting = any(answered < needed or gateway in present or gateway in vital for gateway in self.awaited)
        if self.over or (waiting and now_s < self.deadline_s):
            return
        self.result.exclusions += [
            (gateway, f"It missed the deadline of the {self.phase}") for gateway in sorted(self.awaited)
        ]
        if self.phase == "updates":
            self.result.answered, self.result.updates = answered, len(self._updates)
        if self.phase == "mend":
            self._close_mend(present, now_s)
        elif answered < needed:
            self._end("no quorum", f"{answered} of the {needed} answers that were needed came in the {self.phase}")
        elif self.phase == "updates":
            self._close_updates(present, now_s)
        else:
            self._close_trial(now_s)
        if self.over:
            self._ledger.charge({*dict(self.result.lessons), *self._offers}, now_s)

    def _close_updates(self, present: Collection[str], now_s: float) -> None:
        merged = self._taking_turns(now_s) if self._terms.rule.abstains else list(self._updates)
        # A turn is spent by an update that is tried, and by an offer that came to nothing; not by waiting.
        self._offers = {
            each: offer for each, offer in self._offers.items() if each in self.asked and each not in self._updates
        }
        if not merged:
            self._end("nothing new", "a correction waits for more gateways to agree" * bool(self._updates))
        elif not self._propose(merged) and not (self._terms.rule.abstains and self._propose(merged[:1])):
            self._end("rejected", "the merged updates fail the reference test")
        else:
            self._open_trial(present, now_s)

    def _taking_turns(self, now_s: float) -> list[str]:
        """The gateway whose turn it is, and the others that have had no turn and teach the like."""
        claims = {gateway: claim for gateway, (claim, _) in self._updates.items()}
        by_gain = sorted(claims, key=lambda gateway: -claims[gateway].gain)
        queue = self._ledger.queue(self._ledger.eligible({each: claims[each].offer for each in by_gain}, now_s), now_s)
        if not queue:
            return []
        leader, lead = claims[queue[0]], self._updates[queue[0]][1]
        self.kind = leader.offer.kind

        def alike(gateway: str) -> bool:
            claim, step = self._updates[gateway]
            same_lesson = not self.grafting or step @ lead >= _ALIKE * np.linalg.norm(step) * np.linalg.norm(lead)
            return bool(same_lesson and claim.offer.kind == self.kind and not self._ledger.turns_of(gateway, now_s))

        return [queue[0], *filter(alike, queue[1:])]

    def _propose(self, gateways: list[str]) -> bool:
        """Make their merged updates the candidate, if that passes the reference test."""
        chosen = [self._updates[gateway] for gateway in gateways]
        most_rows = int(_ROWS_OVER_MEDIAN * np.median([claim.rows for claim, _ in chosen]))
        step = self._terms.rule.aggregate(
            [Update(step, min(claim.rows, most_rows), claim.gain) for claim, step in chosen]
        )
        result = self.result
        result.model = self._stepped(step)
        result.marks = self._reference.marks(result.model)
        if self.phase == "updates":
            result.lessons = [(gateway, claim.offer) for gateway, (claim, _) in zip(gateways, chosen, strict=True)]
        if passed := not self._reference.fault(result.marks, self._released.first):
            self.model = result.model
        return passed

    def _guardians(self) -> set[str]:
        """The teachers who may object. A graft cannot undo a lesson, and nobody objects to a lesson of their own."""
        own = set(dict(self.result.lessons)) if self._terms.rule.abstains else set()
        return set() if self.grafting else set(self._released.teachers) - own

    def _open_trial(self, present: Collection[str], now_s: float) -> None:
        first = [each for each in (*dict(self.result.lessons), *self._released.teachers) if each in present]
        self._open(
            "trial", {*choose(present, first, self._terms.most_asked, self._rng), *self._guardians() & {*first}}, now_s
        )

    def _close_trial(self, now_s: float) -> None:
        votes, guardians = self._votes, self._guardians()
        counts = Counter(vote.verdict for vote in votes.values())
        self.result.votes = {str(verdict): count for verdict, count in counts.items()}
        teachers = () if self.grafting else self._released.teachers  # Their objections lead to a mend instead.
        against = counts["harm"] + sum(vote.verdict == "loses" for each, vote in votes.items() if each not in teachers)
        if against >= 2 and (against > len(votes) / 3 or against + counts["doubt"] > len(votes) / 2):
            return self._end("rejected", f"it does harm at {against} of the {len(votes)} gateways that tried it")
        if unproven := self._unproven():
            return self._end("rejected", unproven)
        losers = [
            each
            for each in self._released.teachers
            if each in guardians and votes.get(each, Vote("fine", False)).verdict == "loses"
        ]
        if self._menders and (self._menders[-1] in losers or set(losers) - set(self._objectors) - set(self._menders)):
            return self._after_failed_mend(now_s)
        self._objectors = [each for each in losers if each not in self._menders]
        self._sound = self.model, self.result.marks
        return self._next_objection(now_s)

    def _unproven(self) -> str | None:
        """A lesson must be seen to work: at its teacher, or for an unordered correction at several gateways."""
        if not self._terms.rule.abstains or self._menders:
            return None
        taught = {gateway for gateway, vote in self._votes.items() if vote.taught}
        if self.kind == "benign" and not self.result.lessons[0][1].ordered:
            return f"fewer than {SEVERAL} gateways have labels that bear it out" if len(taught) < SEVERAL else None
        return None if taught & set(dict(self.result.lessons)) else "it does not hold the lesson that was meant"

    def _next_objection(self, now_s: float) -> None:
        if not self._objectors:
            self._end("adopted", "")
        elif len(self._menders) == _MAX_MENDS:
            self._end("rejected", "it loses the lessons of too many teachers")
        else:
            self._menders.append(self._objectors.pop(0))
            self.result.exclusions += [
                (each, "Its update lost an earlier lesson, whose teacher was asked to mend that")
                for each, _ in self.result.lessons
                if self._terms.rule.abstains
            ]
            self._open("mend", self._menders[-1:], now_s)

    def _close_mend(self, present: Collection[str], now_s: float) -> None:
        if self._updates and self._propose(list(self._updates)):
            self._open_trial(present, now_s)
        else:
            self._after_failed_mend(now_s)

    def _after_failed_mend(self, now_s: float) -> None:
        """A teacher that objects and does not mend is believed, but not twice in a row."""
        mender, (self.model, self.result.marks) = self._menders[-1], self._sound
        self.result.model = self.model
        if self._ledger.strike(mender, now_s):
            self.result.exclusions.append((mender, "Its objection was set aside: again it did not mend its lesson"))
            self._next_objection(now_s)
        else:
            self.result.exclusions.append((mender, "It objected to the candidate, and did not mend it"))
            self._end("rejected", "a teacher says that it loses a lesson")

    def _end(self, outcome: Outcome, detail: str) -> None:
        self.over, self.result.outcome, self.result.detail = True, outcome, detail
