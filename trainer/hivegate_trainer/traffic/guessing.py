"""Password guessing, as hydra, medusa, ncrack and Mirai do it. Rates and counts are of connections."""

from collections.abc import Sequence

import numpy as np

from .behaviour import Parties, Plan, parties, variants
from .conversations import Ask, Repeat, Tell, Turn, tcp
from .messages import (
    HTTP_FORBIDDEN,
    HTTP_FOUND,
    HTTP_GET,
    HTTP_OK,
    HTTP_POST,
    HTTP_UNAUTHORIZED,
    MQTT_CONNECT,
    TELNET_OPTIONS,
    ssh_handshake,
    tls_handshake,
)  # fmt: skip
from .probes import between, outcomes
from .scene import Scene

_MOST_MESSAGES = 14_000
_FTP_DENIAL = b"530 Login incorrect.\r\n"


def _pair(scene: Scene, plan: Plan, targets: int = 1) -> Parties:
    return parties(scene, plan, 0.6, 0.75, targets=targets)


def _guess(
    scene: Scene, plan: Plan, port: int, greeting: Sequence[Turn], attempt: Sequence[Turn], denial: Turn, *,
    most_tries: int = 6, slowest_per_s: float = 1 / 15, longest_delay_s: float = 4,
) -> Parties:  # fmt: skip
    """Parallel workers that each connect, greet, fail a few times, and start again."""
    dice = scene.dice
    tries = dice.whole(1, most_tries)
    rate = plan.rate(slowest_per_s, 50 / tries)
    messages = len(greeting) + tries * (len(attempt) + 1) + 6
    count = plan.count(10, min(1000, _MOST_MESSAGES // messages), rate)
    workers = min(dice.pick(1, 4, 16, dice.whole(1, 64)), max(1, count // 2), max(1, int(rate * 25)))
    period_s = workers / rate
    wave, worker = np.divmod(np.arange(count), workers)
    drift = scene.rng.random(count) * dice.real(0.002, 0.3)
    start_s = plan.start_s + (wave + worker / workers * dice.pick(0.005, 0.1, 1) + drift) * period_s

    source, targets = _pair(scene, plan, dice.whole(2, max(2, min(6, count // 10))) if dice.chance(0.15) else 1)
    ends = between(scene, start_s, source, targets[np.arange(count) % len(targets)], port)
    # sshd's MaxStartups and its like drop some connections as soon as they are accepted.
    dropped = dice.chances(dice.share(0.05, 0.5) * (workers > 4 and dice.chance(0.4)), count)
    delay_s = min(dice.pick(0.002, dice.real(0.01, 1), dice.share(0.3, 1)) * longest_delay_s, period_s / tries)
    denied = Tell(denial.size, delay_s, denial.lead, denial.spread, dice.real(0.01, 0.25))
    taken = np.where(dice.chances(dice.pick(0, 0.3), count), scene.rng.integers(1, tries + 1, count), tries)
    script = [
        Repeat(dropped & dice.chance(0.5), Ask(dice.whole(10, 40))),
        *([Repeat(~dropped, *greeting)] if greeting else []),
        Repeat(taken * ~dropped, *attempt, denied),
        Repeat(~dropped & dice.chance(0.4), Ask(dice.whole(2, 68))),
    ]
    state = outcomes(scene, count, plan.value("answered", dice.pick(1, 1, 1, dice.share(0.7, 1))), dice.pick(0, 1))
    tcp(
        scene,
        ends,
        script,
        outcome=state,
        close=dice.pick("fin", "fin", "server_fin", "server_fin", "reset"),
        linger_s=dice.real(0.0002, 0.1),
    )
    return source, ends.server


def _ftp_attempt() -> list[Turn]:
    return [Ask(12, lead=b"USER ", spread=0.1), Tell(34, lead=b"331 "), Ask(15, lead=b"PASS ", spread=0.15)]


def ssh_guessing(scene: Scene, plan: Plan) -> Parties:
    dice = scene.dice
    attempt: list[Turn] = [Ask(dice.whole(68, 300), spread=dice.pick(0, 0.06))]
    if dice.chance(0.3):  # Keyboard-interactive, or the service requested anew for each try.
        attempt = [Ask(dice.whole(44, 100)), Tell(dice.whole(44, 100)), *attempt]
    port = plan.port(22, 22, 22, 22, 2222, odd=0.1)
    notice = [Tell(dice.whole(100, 1200))] * dice.chance(0.1)  # The server's legal banner.
    return _guess(scene, plan, port, [*ssh_handshake(scene), *notice], attempt, Tell(dice.whole(36, 100)))


def ftp_guessing(scene: Scene, plan: Plan) -> Parties:
    banner = Tell(scene.dice.whole(20, 320), lead=b"220 ")
    return _guess(scene, plan, plan.port(21, odd=0.15), [banner], _ftp_attempt(), Tell(lead=_FTP_DENIAL))


def telnet_guessing(scene: Scene, plan: Plan) -> Parties:
    dice = scene.dice
    greeting = [Tell(lead=TELNET_OPTIONS), Ask(dice.whole(3, 30), lead=b"\xff\xfc\x18")]
    greeting += [Tell(dice.whole(3, 24), lead=b"\xff\xfb\x01"), Ask(dice.whole(3, 40))] * dice.whole(1, 3)
    greeting *= dice.chance(0.75)  # Small servers negotiate nothing.
    greeting += [Tell(dice.whole(7, 200), dice.real(0.001, 0.3), b"login: ")]
    typed = dice.chance(0.3)
    name = [Ask(1, dice.real(0.001, 0.1)), Tell(1)] * 5 if typed else [Ask(7, spread=0.2), Tell(7, spread=0.2)]
    secret = [Ask(1, 0.01)] * 7 if typed else [Ask(9, spread=0.25), *[Tell(2)] * dice.chance(0.6)]
    name = name if typed or dice.chance(0.6) else name[:1]  # Nor do all echo.
    attempt = [*name, Tell(lead=b"Password: "), *secret]
    denial = Tell(dice.whole(17, 60), lead=dice.pick(b"\r\nLogin incorrect\r\n", b"Access denied\r\n"))
    return _guess(scene, plan, plan.port(23, 23, 23, 2323, odd=0.1), greeting, attempt, denial)


def mail_guessing(scene: Scene, plan: Plan) -> Parties:
    dice = scene.dice
    port, banner, prompts, denial = dice.pick(
        (dice.pick(25, 587), b"220 ", 2, b"535 5.7.8 Authentication failed\r\n"),
        (110, b"+OK ", 1, b"-ERR Authentication failed\r\n"),
        (143, b"* OK ", 0, b"a1 NO Authentication failed\r\n"),
    )
    greeting = [Tell(dice.whole(20, 150), lead=banner), Ask(dice.whole(6, 30)), Tell(dice.whole(60, 300))]
    attempt = [Ask(16, spread=0.2), Tell(dice.whole(5, 20))] * prompts + [Ask(dice.whole(14, 50), spread=0.15)]
    return _guess(scene, plan, plan.port(port, odd=0.1), greeting, attempt, Tell(lead=denial))


def http_basic_guessing(scene: Scene, plan: Plan) -> Parties:
    dice = scene.dice
    attempt = [Ask(dice.whole(90, 600), lead=HTTP_GET, spread=0.02)]
    denial = Tell(dice.whole(130, 1800), lead=dice.pick(*[HTTP_UNAUTHORIZED] * 4, HTTP_FORBIDDEN))
    port = plan.port(80, 80, 8080, odd=0.15)
    return _guess(scene, plan, port, [], attempt, denial, most_tries=dice.pick(1, 1, 6), longest_delay_s=0.3)


def http_form_guessing(scene: Scene, plan: Plan) -> Parties:
    """Nothing but the pace gives these away: a failed login is an ordinary page."""
    dice = scene.dice
    page = dice.whole(400, 7000)
    form = [Ask(dice.whole(100, 400), lead=HTTP_GET), Tell(page, lead=HTTP_OK)] * dice.chance(0.3)
    attempt = [Ask(dice.whole(200, 800), lead=HTTP_POST, spread=0.01)]
    denial = Tell(page, lead=dice.pick(HTTP_OK, HTTP_OK, HTTP_FOUND, HTTP_FORBIDDEN))
    port = plan.port(80, 80, 8080, odd=0.1)
    return _guess(scene, plan, port, form, attempt, denial, most_tries=1, slowest_per_s=15, longest_delay_s=0.5)


def mqtt_guessing(scene: Scene, plan: Plan) -> Parties:
    dice = scene.dice
    attempt = [Ask(dice.whole(30, 90), lead=MQTT_CONNECT, spread=0.06)]
    denial = Tell(lead=b"\x20\x02\x00" + dice.pick(b"\x04", b"\x05"))
    return _guess(scene, plan, plan.port(1883, odd=0.1), [], attempt, denial, most_tries=1, longest_delay_s=0.1)


def service_guessing(scene: Scene, plan: Plan) -> Parties:
    """Remote desktops, file shares and databases, whose denials are binary or encrypted."""
    dice = scene.dice
    version = b"RFB 003.008\n"
    services: list[tuple[int, list[Turn], int, int]] = [  # Port, greeting, bytes of a guess and of its denial.
        (3389, [Ask(44), Tell(19), *tls_handshake(scene, 1), Ask(dice.whole(85, 140)), Tell(280)], 600, 45),
        (5900, [Tell(lead=version), Ask(lead=version), Tell(2), Ask(1), Tell(16)], 16, 30),
        (445, [Ask(dice.whole(50, 240)), Tell(dice.whole(130, 450)), Ask(166), Tell(dice.whole(200, 400))], 450, 77),
        (3306, [Tell(dice.whole(74, 110))], 110, 80),
        (5432, [Ask(8), Tell(1), Ask(dice.whole(40, 90)), Tell(dice.whole(13, 100))], 60, 105),
        (1433, [Ask(dice.whole(40, 95)), Tell(dice.whole(37, 50))], 220, 120),
    ]
    port, greeting, guess, denial = dice.pick(*services)
    attempt = [Ask(int(guess * dice.real(0.7, 1.4)), spread=dice.pick(0, 0.03))]
    refusal = Tell(int(denial * dice.real(0.7, 1.4)))
    return _guess(
        scene, plan, plan.port(port, odd=0.05), greeting, attempt, refusal, most_tries=1, slowest_per_s=0.2,
        longest_delay_s=1,
    )  # fmt: skip


def one_connection_guessing(scene: Scene, plan: Plan) -> Parties:
    """Hundreds of tries on a server that never hangs up. Here the rate and the count are of tries."""
    dice = scene.dice
    source, target = _pair(scene, plan)
    rate = plan.rate(0.3, 50)
    tries = plan.count(60, 1000, rate)
    script: list[Turn | Repeat]
    if dice.chance(0.5):
        port = plan.port(21, odd=0.1)
        script = [Tell(40, lead=b"220 "), Repeat(tries, *_ftp_attempt(), Tell(delay_s=1 / rate, lead=_FTP_DENIAL))]
    else:
        port = plan.port(80, 8080, odd=0.1)
        request = Ask(dice.whole(90, 600), lead=HTTP_GET, spread=0.02)
        script = [Repeat(tries, request, Tell(dice.whole(130, 1400), 1 / rate, HTTP_UNAUTHORIZED))]
    tcp(scene, between(scene, plan.start_s, source, target, port), script)
    return source, target


GUESSING = variants("bruteforce", [
    ssh_guessing, ftp_guessing, telnet_guessing, mail_guessing, http_basic_guessing, http_form_guessing,
    mqtt_guessing, service_guessing, one_connection_guessing,
])  # fmt: skip
