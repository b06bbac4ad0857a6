import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rewardrate as rr
from rewardrate.gym import TaskEnv
from rewardrate.jit.packing import PackedTemplate
from rewardrate.tasks.drawing import draw

MODEL_CSV = """state,action,next_state,probability,cost,duration
good,run,worn,1,2,4
worn,mend,good,1,10,0.5
worn,scrap,good,1,30,1
"""


@pytest.fixture
def model_path(tmp_path):
    (tmp_path / "machine.csv").write_text(MODEL_CSV)
    return tmp_path / "machine.csv"


class InterpretedTask(rr.Task):
    compiled = False
    n_actions, low, high = 2, (0.0, -np.inf), (5.0, np.inf)

    def start(self, rng):
        return 0.0, 0.0

    def step(self, state, action, rng):
        return (state[0] + action, rng.normal()), 1.0


@pytest.mark.filterwarnings("error", "ignore:.*we recommend using a symmetric and normalized space")
@pytest.mark.parametrize("task", rr.tasks.catalogue().values(), ids=rr.tasks.catalogue())
def test_builtin_task_passes_env_checker_continues_and_renders_state(task):
    env = gymnasium.make(f"rewardrate:rewardrate/{task.__name__}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    initial_observation, info = env.reset(seed=0)
    env.action_space.seed(0)
    initial_image, images = env.render(), []
    for step in range(1500):
        observation, _, terminated, truncated, info = env.step(env.action_space.sample(info.get("action_mask")))
        assert observation in env.observation_space
        assert (terminated, truncated, "action_taken" in info) == (False, False, False)
        if np.any(observation != initial_observation) and step >= 100 * len(images) and len(images) < 3:
            images.append(env.render())
    assert any((image != initial_image).any() for image in images)


@pytest.mark.parametrize("first_statement", ["import rewardrate; assert 'numpy' not in sys.modules", "pass"])
def test_tasks_are_registered_in_either_import_order(first_statement):
    env_id = "rewardrate:rewardrate/Fork-v0"
    script = f"import sys; {first_statement}; import gymnasium; print(gymnasium.make({env_id!r}).spec.id)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "rewardrate/Fork-v0\n"


@pytest.mark.filterwarnings("error")
def test_model_file_env_returns_masks_durations_and_negated_costs(model_path):
    env = gymnasium.make("rewardrate/Task-v0", task=model_path, shift=1, scale=2, render_mode="ansi")
    check_env(env.unwrapped)
    state, info = env.reset(seed=0)
    assert (state, info["action_mask"].tolist(), env.render()) == (0, [1, 0, 0], "good")
    state, reward, *_, info = env.step(0)
    assert (state, reward, info["duration"]) == (1, -(2 * 2 + 1 * 4), 4)
    assert env.unwrapped.action_masks().tolist() == [False, True, True]
    _, reward, *_, info = env.step(0)
    assert (reward, info["action_taken"]) == (-(2 * 10 + 1 * 0.5), 1)


def test_reset_seed_reproduces_random_stream_of_run():
    env = TaskEnv("access-control", shift=3)
    env.reset(seed=5)
    rewards = [env.step(1)[1] for _ in range(100)]
    result = rr.run(env.task, rr.DifferentialQ(behavior=(0.0, 1.0)), steps=100, runs=1, seed=5, compiled=False)
    assert rewards == result.settings[0].curves()[0].tolist()


@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copied_env_steps_independently(copy_env):
    env = TaskEnv("puck-world")
    env.reset(seed=1)
    env.step(2)
    env_copy = copy_env(env)
    assert [env_copy.step(0)[1] for _ in range(400)] == [env.step(0)[1] for _ in range(400)]


@pytest.mark.parametrize("action", [-1, 2, 0.5, None, "accept"])
def test_step_rejects_invalid_action(action):
    env = TaskEnv("access-control")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(rr.InputError, match="from 0 to 1"):
        env.step(action)


def test_vector_env_steps_all_sub_environments():
    envs = gymnasium.make_vec("rewardrate/Taxi-v0", 3)
    envs.reset(seed=0)
    _, rewards, _, _, info = envs.step(np.array([5, 5, 0]))
    assert (rewards.tolist(), info["action_mask"].shape) == ([-10, -10, 0], (3, 6))


def test_interpreted_task_passes_env_checker_and_renders_diagram():
    env = TaskEnv(InterpretedTask(), "rgb_array")
    check_env(env, skip_render_check=True, skip_close_check=True)
    env.reset(seed=0)
    initial_image = env.render()
    assert env.step(1)[0][0] == 1
    assert initial_image.shape == (320, 320, 3)
    assert (env.render() != initial_image).any()


def test_task_draw_method_is_used_and_validated():
    class CustomImageTask(rr.tasks.Fork):
        def draw(self, state):
            return np.full((2, 2, 3), state + 7, np.uint8)

    class InvalidImageTask(InterpretedTask):
        def draw(self, state):
            return np.zeros((2, 2))

    env = TaskEnv(CustomImageTask(), "rgb_array")
    assert env.reset(seed=0)[0] + 7 == env.render()[0, 0, 0]
    simulator, spaces = InvalidImageTask().build()
    with pytest.raises(rr.InputError, match=r"InvalidImageTask\.draw must return uint8"):
        draw(simulator, (0.0, 0.0), spaces)


@pytest.mark.parametrize("task", [rr.tasks.Taxi(), rr.tasks.AccessControl(release="before")], ids=repr)
def test_draw_selects_renderer_by_task_class(task):
    env = TaskEnv(task, "rgb_array")
    state, _ = env.reset(seed=0)
    simulator, spaces = task.build()
    image = draw(simulator, state, spaces)
    assert (image == env.render()).all()
    assert (image != draw(rr.tasks.ModelTask(task.model).build()[0], state, spaces)).any()


@pytest.mark.parametrize("base", [rr.tasks.Taxi, rr.tasks.AccessControl])
def test_draw_uses_diagram_for_subclass_with_other_states(base):
    class Subclass(base):
        def declare(self):
            return rr.tasks.Fork().declare()

    images = [draw(simulator, 0, spaces) for simulator, spaces in (Subclass().build(), rr.tasks.Fork().build())]
    np.testing.assert_array_equal(*images)


def test_finite_tasks_share_one_compiled_simulator_layout():
    first, second = (PackedTemplate(task.build()[0]).layout for task in (rr.tasks.Fork(), rr.tasks.RiverSwim()))
    assert first is second


def test_reset_draws_random_setup_from_seed():
    class RandomRewardTask(rr.Task):
        n_states, n_actions, compiled = 1, 1, False

        def setup(self):
            self.reward = np.random.normal()  # noqa: NPY002

        def step(self, state, action, rng):
            return 0, self.reward

    env, rewards = TaskEnv(RandomRewardTask()), []
    for seed in (4, 5, 4):
        env.reset(seed=seed)
        rewards.append(env.step(0)[1])
    result = rr.run(RandomRewardTask(), "differential-q", steps=1, runs=1, seed=4, compiled=False)
    assert rewards[0] == rewards[2] == result.metrics["reward"].mean != rewards[1]
