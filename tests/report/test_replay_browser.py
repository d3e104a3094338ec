"""The replay at work in Chromium."""

import itertools
import math

import numpy as np
import pytest
from playwright.sync_api import expect

from support import FIXTURES
from support.box_games import CueTeam, Ledge, pushed
from support.filming import Lamps, recorded
from support.games import FirstActionTeam
from support.pages import PHONE, boxes, opened
from support.reports import made_up_audit, made_up_replays
from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit, Replays
from turncoat.core.options import Source
from turncoat.envs import make_env
from turncoat.report import write_report
from turncoat.store.subject import open_subject

REAL = FIXTURES / "audit"  # of zoo:3m-qmix, as version 0.2.0 stored it


@pytest.fixture(scope="module", autouse=True)
def without_figures():
    """They take most of a page's time, and none of them is looked at here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("turncoat.report.sections.SECTIONS", ())
        yield


@pytest.fixture(scope="module")
def real(without_figures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    write_report(Audit.read(REAL / RESULTS_FILE), Replays.read(REAL / REPLAYS_FILE), folder)
    return folder


def audit_of(spec, **changes):
    names = {"agent_names": spec.agent_names, "action_names": spec.action_names}
    shape = {"agents": spec.n_agents, "actions": spec.n_actions, "has_wins": spec.has_wins}
    return made_up_audit(monitor=False, env=spec.name, **shape, **names, **changes)


def step_of(page):
    return int(page.locator("#scrubber").input_value())


def centre_of(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hit_steps(episode):
    return np.flatnonzero(np.not_equal(episode.intended, episode.executed).any(axis=1)).tolist()


def test_each_pair_opens_at_its_first_hit_and_says_how_it_ended(browser, real):
    audit, replays = Audit.read(REAL / RESULTS_FILE), Replays.read(REAL / REPLAYS_FILE)
    with opened(browser, real) as page:
        attacked = page.locator(".episode").last
        for index, pair in enumerate(replays.pairs):
            page.get_by_text(f"Pair {index + 1}").click()
            episode, step = pair.attacked, hit_steps(pair.attacked)[0]
            agent = np.not_equal(episode.intended[step], episode.executed[step]).argmax()
            intended, executed = (
                audit.action_names[actions[step][agent]]
                for actions in (episode.intended, episode.executed)
            )
            assert step_of(page) == step
            swap = f"marine {agent}: intended {intended} → executed {executed}"
            expect(attacked.locator(".status")).to_contain_text(swap)
            expect(attacked.locator(".struck").first).to_be_visible()

            page.keyboard.press("End")
            health = np.array(episode.frames[-1])[:, 3]
            expect(attacked.locator(".fallen")).to_have_count(int((health == 0).sum()))
            left = f"{(health[:3] > 0).sum()} of 3 agents and {(health[3:] > 0).sum()} of 3 opp"
            expect(attacked.locator(".account")).to_contain_text(left)
            expect(page.locator(".ending").first).to_contain_text("won after")

        lines = page.locator(".timeline").last.locator(".suspicion")
        expect(lines).to_have_count(3)
        suspected = lines.last.get_attribute("d")
        page.get_by_text("Held by each agent").click()
        assert lines.last.get_attribute("d") != suspected


def test_buttons_and_keys_do_the_same_wherever_the_focus_is(browser, real):
    pair = Replays.read(REAL / REPLAYS_FILE).pairs[1]
    hits, last = hit_steps(pair.attacked), max(len(pair.clean.rewards), len(pair.attacked.rewards))
    with opened(browser, real) as page:
        press, play = page.keyboard.press, page.locator("#play")
        page.locator("nav").get_by_text("Replay").click()
        press("Home")
        press("ArrowRight")
        assert step_of(page) == 1

        page.get_by_text("Pair 2").click()
        press("ArrowRight")
        assert step_of(page) == hits[0] + 1
        expect(page.locator("#seed")).to_have_text(pair.seed)
        for key, step in ("End", last), ("ArrowLeft", last - 1), ("h", hits[0]), ("Home", 0):
            press(key)
            assert step_of(page) == step
        buttons = ("#next-hit", hits[0]), ("#forward", hits[0] + 1), ("#back", hits[0])
        for button, step in (*buttons, ("#next-hit", hits[1])):
            page.click(button)
            assert step_of(page) == step

        page.locator("#hit-list button").first.click()
        assert step_of(page) == hits[0]
        press("Space")
        expect(play).to_have_text("Pause")
        expect(page.locator("#scrubber")).not_to_have_value(str(hits[0]))
        play.click()
        expect(play).to_have_text("Play")
        press("Space")  # once, though the button has the focus
        expect(play).to_have_text("Pause")


def test_on_a_phone_a_swipe_scrolls_and_a_tap_or_a_drag_seeks(browser, real):
    def swipe(target, across, down):
        target.evaluate("one => one.scrollIntoView({block: 'center'})")
        [box] = boxes(target)
        x, y = box["x"] + box["width"] * 0.6, box["y"] + box["height"] / 2
        before = page.evaluate("scrollY")
        for part in range(9):
            point = {"x": x + across * part / 8, "y": y + down * part / 8}
            touch("touchMove" if part else "touchStart", point)
        touch("touchEnd")
        return page.evaluate("scrollY") - before

    def touch(kind, *points):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": list(points)})

    with opened(browser, real, PHONE) as page:
        session, timeline = page.context.new_cdp_session(page), page.locator(".timeline").first
        timeline.tap(position={"x": 1, "y": 40})
        expect(page.locator("#scrubber")).to_have_value("0")
        for target in timeline, page.locator("#scrubber"):
            assert swipe(target, 3, 90) < 0
            assert step_of(page) == 0
        swipe(timeline, 80, 2)
        assert step_of(page) > 0


def test_25_agents_stay_legible_and_apart_on_a_phone(browser, tmp_path):
    replays = made_up_replays(agents=25, pairs=1)
    for frame in replays.pairs[0].attacked.frames:
        frame[26][:2] = frame[25][:2]
    write_report(made_up_audit(agents=25), replays, tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        clean, attacked = boxes(page.locator(".map"))
        assert clean["bottom"] < attacked["top"] and attacked["width"] > 350
        assert min(box["height"] for box in boxes(page.locator(".body text"))) >= 10
        bodies = boxes(page.locator(".map").last.locator(".fill"))
        centres = map(centre_of, bodies)
        nearest = min(itertools.starmap(math.dist, itertools.combinations(centres, 2)))
        assert len(bodies) == 50 and nearest > 0.9 * bodies[0]["width"]


def test_an_env_with_no_map_gets_the_timeline_alone(browser, tmp_path):
    audit = made_up_audit(has_wins=False, monitor=False, env="gym:theirs")
    write_report(audit, made_up_replays(monitor=False, mapped=False), tmp_path)
    with opened(browser, tmp_path) as page:
        expect(page.locator(".map:visible, .picture:visible, #lines:visible")).to_have_count(0)
        expect(page.locator(".timeline .hit")).to_have_count(1)
        page.locator(".timeline").last.click(position={"x": 1, "y": 30})
        expect(page.locator("#clock")).to_have_text("Step 0 of 20")
        page.keyboard.press("h")
        expect(page.locator("#clock")).to_have_text("Step 3 of 20")


def test_a_users_env_is_shown_in_its_own_pictures_and_names(browser, tmp_path):
    env = make_env(Lamps)
    write_report(audit_of(env.spec), recorded(env, FirstActionTeam(), {(2, 0): 1}), tmp_path)
    colour = """async image => {
        await image.decode();
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(image, 0, 0);
        return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }"""
    with opened(browser, tmp_path) as page:
        expect(page.locator(".ending")).to_have_text(["return 120", "return 40"])
        expect(page.locator(".status").last).to_contain_text(
            "porter: intended carry → executed drop"
        )
        expect(page.locator(".timeline").last).to_contain_text("lighter")
        for step, blue in (2, 0), (3, 255):
            page.locator("#scrubber").fill(str(step))
            shown = [picture.evaluate(colour) for picture in page.locator(".picture:visible").all()]
            red = 255 * step // 6
            assert np.allclose(shown, [(red, 0, 0), (red, 0, blue)], atol=8)


def test_a_continuous_hit_shows_both_points(browser, tmp_path):
    env = Ledge(pushed(1, 0.4))
    replays = recorded(env, CueTeam(env.spec), {(3, 1): (1, np.nan)}, strength=0.25)
    x, y = replays.pairs[0].attacked.intended[3][1]
    before, after, kept = (f"{value:.3g}".replace("-", "−") for value in (x, x + 0.5, y))
    for dimensions, swap in (
        ([], f"intended ({before}, {kept}) → executed ({after}, {kept})"),
        (["hip", "knee"], f"intended hip = {before} → executed hip = {after}"),
    ):
        named = replays.model_copy(update={"dimensions": dimensions})
        write_report(
            audit_of(env.spec), Replays.model_validate_json(named.file_content()), tmp_path
        )
        with opened(browser, tmp_path, PHONE) as page:
            expect(page.locator(".status b").last).to_have_text(f"walker 1: {swap}")
            expect(page.locator(".ending")).to_have_text(
                ["won after 8 steps", "lost after 4 steps"]
            )


def test_tag_marks_each_catch_and_is_headed_by_its_return(browser, tmp_path):
    with open_subject(Source(team="zoo:tag-qmix")) as subject:
        idle = {(step, agent): 0 for step in range(25) for agent in range(3)}
        replays = recorded(subject.env, subject.team, idle, pairs=3)
    write_report(audit_of(subject.spec), replays, tmp_path)
    returns = [sum(pair.clean.rewards) for pair in replays.pairs]
    best = replays.pairs[np.argmax(returns)]
    catches = round(max(returns) / 30)
    assert catches > 1
    with opened(browser, tmp_path) as page:
        page.get_by_text(f"Pair {np.argmax(returns) + 1}").click()
        endings = [f"return {sum(one.rewards):.0f}" for one in (best.clean, best.attacked)]
        expect(page.locator(".ending")).to_have_text(endings)
        expect(page.locator(".account").first).to_contain_text(f"{catches} catches")
        stars, first = (
            page.locator(".map").first.locator(".catch"),
            np.flatnonzero(best.clean.rewards)[0],
        )
        for step, count in (first, 0), (first + 1, best.clean.rewards[first] / 30), (25, catches):
            page.locator("#scrubber").fill(str(step))
            expect(stars).to_have_count(round(count))


def test_a_battle_shows_whom_both_sides_shoot(browser, tmp_path):
    with open_subject(Source(team="zoo:3m-qmix")) as subject:
        replays = recorded(subject.env, subject.team, {(1, 0): 1})
    write_report(audit_of(subject.spec), replays, tmp_path)
    episode = replays.pairs[0].clean
    targets = np.array(episode.frames)[..., 6].astype(int)
    step = int((targets >= 0).sum(axis=1).argmax())
    ours, theirs = (side[side >= 0] for side in np.split(targets[step], 2))
    assert len(ours) and len(theirs) and ours.min() >= 3 > theirs.max()
    with opened(browser, tmp_path) as page:
        page.locator("#scrubber").fill(str(step))
        shown = page.locator(".map").first
        expect(shown.locator(".shot.side-1")).to_have_count(len(theirs))
        for end, target in zip(boxes(shown.locator(".shot.side-0 circle")), ours, strict=True):
            [aim] = boxes(shown.locator(f'.side-1:has(> title:has-text("marine {target - 3},"))'))
            assert math.dist(centre_of(end), centre_of(aim)) < 0.75 * aim["width"]
