import base64
import json

import pytest

from pytest_taubench._util import secrets
from pytest_taubench._util.files import scrubbed_json
from pytest_taubench.config.agent_command import parse_command, shown_command
from pytest_taubench.config.providers import is_key_variable
from tests.support.protocols import Say
from tests.support.scenes import KEYS, everything_written
from tests.support.server import error


def test_no_key_is_written_or_printed(run, server, pytester, monkeypatch, capfd):
    monkeypatch.setenv("JUDGE_MODEL_API_KEY", KEYS["env"] + "\n")
    monkeypatch.setenv("OPENAI_API_KEY", KEYS["ambient"])
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "step.md"))
    pytester.makepyfile(
        test_own="""
        import logging, os
        def test_careless():
            key = os.environ["OPENAI_API_KEY"]
            print(key)
            logging.error("key %s", key)
            assert key == "other"
    """
    )

    def echo(seen):
        return f"{seen.path} {seen.headers} {list(KEYS.values())}"

    server.when("judge", lambda seen: error(400, echo(seen)))
    server.when(
        "agent", lambda seen: Say(echo(seen)) if "<<0>>" in seen.messages[2]["content"] else None
    )
    login = server.url.replace("//", f"//me:{KEYS['login']}@") + f"?api-key={KEYS['query']}"
    for workers in ("-n0", "-n2"):
        outcome = run(
            workers,
            "test_own.py",
            "-vv",
            "--showlocals",
            "--junitxml=junit.xml",
            "--html=pytest.html",
            "--log-level=DEBUG",
            "--log-file=log.txt",
            "--log-file-level=DEBUG",
            "-rA",
            apart=workers == "-n0",
            task="0,19",
            html="page.html",
            model=run.model(
                "agent",
                api_key=KEYS["inline"],
                headers={"X-Gate": KEYS["header"]},
                params={"stream": True},
            ),
            user_model={"id": "user", "base_url": login},
        )
        assert outcome.counts() == (0, 1, 1)
        written = "\n".join([outcome.text, *capfd.readouterr(), *everything_written(pytester.path)])
        assert not [name for name, key in KEYS.items() if key in written]
        assert base64.b64encode(f"me:{KEYS['login']}".encode()).decode() not in written
    agent, user, judge = (server.asked(name)[0] for name in ("agent", "user", "judge"))
    assert (agent.headers["authorization"], agent.headers["x-gate"]) == (
        f"Bearer {KEYS['inline']}",
        KEYS["header"],
    )
    assert (user.headers["authorization"][:5], KEYS["query"] in user.path) == ("Basic", True)
    assert judge.headers["authorization"] == f"Bearer {KEYS['env']}"


def test_a_stand_in_key_and_an_applications_title_leave_the_conversation_alone(run, server):
    said = "Welcome to Acme Support Desk. Is there anything else?"
    server.when("agent", Say(said))
    model = run.model("agent", api_key="anything", headers={"X-Title": "Acme Support Desk"})
    assert run(task="0", model=model).messages[2]["content"] == said


def test_broken_inline_json_is_not_echoed(pytester):
    for text in (
        '{"model": {"api_key": "%s"',
        '\'{"model": {"api_key": "%s"}}\'',
        '{"model": {"api_key": ["%s"]}}',
    ):
        result = pytester.runpytest("--taubench-config=" + text % KEYS["inline"][::-1])
        assert result.ret == 4
        assert KEYS["inline"][::-1] not in f"{result.stdout}{result.stderr}"


@pytest.mark.parametrize("flag", ["--taubench-model='%s'", "--taubench-modle=%s"])
def test_a_slip_in_a_model_flag_does_not_echo_its_key(run, flag):
    key = KEYS["env"][::-1]
    outcome = run(flag % json.dumps({"id": "agent", "api_key": key}), task="0", apart=True)
    assert (outcome.status, key in outcome.text) == (4, False)


def test_a_routing_header_is_no_key(run):
    model = run.model("gpt-4.1-2025-agent", headers={"x-deployment": "gpt-4.1-2025-agent"})
    for _ in ("play", "resume"):
        assert (
            run(task="0", model=model, out="run", resume=True).ours["config"]["model"]["id"]
            == model["id"]
        )


@pytest.mark.parametrize("capture", ["no", "tee-sys"])
def test_no_key_in_uncaptured_output_or_a_logged_traceback(run, pytester, monkeypatch, capture):
    monkeypatch.setenv("OPENAI_API_KEY", KEYS["ambient"])
    pytester.makepyfile(
        test_own="""
        import logging, os
        def test_careless():
            try:
                raise ValueError("refused " + os.environ["OPENAI_API_KEY"])
            except ValueError as error:
                print(error)
                logging.exception("failed")
    """
    )
    outcome = run("test_own.py", f"--capture={capture}", "--log-file=log.txt", task="0", apart=True)
    for text in (outcome.text, (pytester.path / "log.txt").read_text()):
        assert "refused ***" in text
        assert KEYS["ambient"] not in text


def test_a_value_that_the_run_is_made_of_changes_no_score_and_no_identity(run):
    headers = {
        "X-Feature": "get_order_details",
        "X-Api-Key": "exchange_delivered_order_items",
        "X-Route": "the-judge-2026",
        "X-Routing-Key": "the-judge-2026",
        "X-Log": "termination_reason",
    }
    agent = run.model("agent", api_key="credit_card_9513926", headers=headers)
    models = {"model": agent, "judge_model": run.model("the-judge-2026")}
    outcome = run(task="0", out="run", **models)
    assert outcome.status == 0
    assert "***" not in "".join(everything_written(outcome.folder))
    assert run(task="0", out="run", resume=True, **models).status == 0
    assert run(task="0", baseline="run", **models).status == 0
    assert run(replay="run", judge_model=None).status == 0


def test_a_key_reaches_tools_and_models_as_it_was_said_and_no_file(run, server, pytester):
    keys = [KEYS["header"], "a passphrase of plain words"]
    calls = [("cancel_pending_order", {"order_id": "#W0", "reason": "no", key: 1}) for key in keys]
    said = f"It is {' or '.join(keys)}."
    server.when("agent", lambda seen: Say(calls=calls) if seen.own_turns == 1 else Say(said))
    model = run.model(
        "agent", headers={"X-Gate": keys[0], "X-Door": keys[1]}, params={"user": said}
    )
    outcome = run(task="0", model=model, out="run", html="page.html")
    assert server.asked("user")[-1].messages[-1]["content"] == said
    written = "\n".join([outcome.text, *everything_written(pytester.path)])
    for key, result in zip(keys, server.asked("agent")[-1].messages[-2:], strict=True):
        assert f"argument '{key}'" in result["content"]
        assert key not in written
    assert run(task="0", model=model, out="run", resume=True).counts() == (0, 1, 0)
    assert run(replay="run", judge_model=None).counts() == (0, 1, 0)


@pytest.mark.parametrize(
    ("role", "reply"),
    [
        ("agent", Say(calls=[("calculate", "x" * 1985 + KEYS["inline"])])),
        ("judge", Say("x" * 382 + KEYS["inline"])),
    ],
)
def test_a_message_that_is_cut_short_keeps_no_part_of_a_key(run, server, pytester, role, reply):
    server.when(role, reply)
    outcome = run(task="19", model=run.model("agent", api_key=KEYS["inline"]))
    assert outcome.record["fault"]["role"] == role
    assert KEYS["inline"][:12] not in "\n".join([outcome.text, *everything_written(pytester.path)])


@pytest.mark.parametrize("escaped", [json.dumps, scrubbed_json, ascii])
@pytest.mark.parametrize("before", [*"\n\r\t\b\f\x1b«“🔑", " "])
def test_a_short_key_is_found_after_a_character_that_was_escaped(escaped, before):
    secrets.remember("sk-1234")
    text = escaped(f"{before}sk-1234, not task-1234 or nsk-1234")
    assert secrets.scrub(text) == escaped(f"{before}***, not task-1234 or nsk-1234")


@pytest.mark.parametrize(
    ("key", "quoted"), [("abc/def0123456789", r"abc\/def0123456789"), ('a"1234', r"a\"1234")]
)
def test_a_key_is_found_in_json_that_a_document_holds_as_text(key, quoted):
    secrets.remember(key)
    assert json.loads(scrubbed_json([f'{{"key": "{quoted}"}}'])) == ['{"key": "***"}']


def test_a_short_key_on_a_line_of_its_own_reaches_no_file(run, server, pytester):
    server.when("agent", Say("The key is:\nsk-1234"))
    model = run.model("agent", api_key="sk-1234")
    outcome = run(task="0", model=model, max_steps=4, html="page.html")
    assert outcome.messages[2]["content"] == "The key is:\n***"
    assert "sk-1234" not in "\n".join([outcome.text, *everything_written(pytester.path)])


def test_a_key_given_as_a_models_id_stays_secret(run, pytester):
    model = run.model(KEYS["inline"], api_key=KEYS["inline"])
    outcome = run(task="0", model=model)
    assert KEYS["inline"] not in "\n".join([outcome.text, *everything_written(pytester.path)])


def test_a_header_that_holds_a_random_model_id_hides_no_change_of_model(run):
    judge = "judge-ft-9aB3xK7mQ2pL5vN8"
    config = {
        "task": "0",
        "out": "run",
        "resume": True,
        "model": run.model("agent", headers={"X-Route": judge}),
    }
    assert run(judge_model=run.model(judge), **config).ours["config"]["judge_model"]["id"] == judge
    run(judge_model=run.model("other"), **config).refused("judge_model.id")


def test_the_choice_of_azures_login_is_not_taken_for_a_key():
    names = ["AZURE_TOKEN_CREDENTIALS", "AZURE_CLIENT_SECRET"]
    assert list(filter(is_key_variable, names)) == ["AZURE_CLIENT_SECRET"]


ISSUED = "Zq81c27be05d36Ab4f9a"


@pytest.mark.parametrize(
    "argument",
    [
        "--header 'Authorization: Token {}'",
        "-H 'X-Auth: {}'",
        "-H 'Cookie: session={}'",
        "https://{}@host/x",
        "--bearer {}",
        "-k {}",
        "-u me:{}",
    ],
)
@pytest.mark.parametrize("secret", [ISSUED, "pw-81c27be0"])
def test_a_secret_in_a_command_is_neither_shown_nor_left_in_its_output(argument, secret):
    line = parse_command(
        "agent_command", f'sh --prompt "$TAUBENCH_POLICY" {argument.format(secret)}'
    )
    assert shown_command(line).startswith('sh --prompt "$TAUBENCH_POLICY" ')
    assert secret not in shown_command(line) + secrets.scrub_output(f"got {secret}.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "{}") for name in ("CRM_TOKEN_PROD", "API_KEY_2", "CRM_KEYS", "MYSQL_PWD", "X")),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T0/{}"),
        ("DATABASE_URL", "postgres://app:a/{}@db/app"),
    ],
)
def test_a_secret_in_a_variable_is_not_left_in_the_agents_output(name, value):
    secrets.remember_agents_variables({name: value.format(ISSUED)})
    assert ISSUED not in secrets.scrub_output(f"{name} is {value.format(ISSUED)}")


def test_what_only_might_be_a_secret_stays_in_conversations_and_tags():
    given = {
        "ROUTING_KEY": "support.refunds",
        "GITHUB_SHA": "4f9a81c27be05d36aa",
        "A_TOKEN": ISSUED,
    }
    secrets.remember_agents_variables(given)
    assert secrets.scrub(" ".join(given.values())) == "support.refunds 4f9a81c27be05d36aa ***"
    assert secrets.scrub_ours(ISSUED) == ISSUED
