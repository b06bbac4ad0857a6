from rewardrate.engine.spaces import State
from rewardrate.engine.task import Task
from rewardrate.jit.random import Stream
from rewardrate.values.tile_coding import TileCoding

# Lengths are in pixels, with y increasing downward, and times are in steps.
SCREEN_SIZE = 256
PADDLE_START_X, PADDLE_MAX_X = 102, 205
PADDLE_ACCELERATION, VELOCITY_DECAY = 5.376, 0.9
VELOCITY_UNIT = 51.2  # of the observation
FRUIT_SPEED = 7.296
CATCH_DISTANCE, CATCH_MIN_Y, CATCH_MAX_Y = 32, 231, 254
# Fruit spawns on a grid above the screen.
SPAWN_MIN_X, SPAWN_MAX_Y, SPAWN_SPACING = 30, -15, 15
SPAWN_COLUMN_COUNT, SPAWN_ROW_COUNT = 14, 8
CATCH_REWARD = 40.0


class Catcher(Task):
    """Move a paddle under falling fruit: +40 per catch, −40 per miss (chapter 3).

    The state is the paddle's position and velocity and the fruit's position. Actions accelerate left and right.
    """

    n_actions = 2
    low, high = (0.0, -1.0, 0.0, -0.5), (1.0, 1.0, 1.0, 1.0)
    features = TileCoding(tilings=8, intervals=3)

    def setup(self) -> None:
        self.paddle_x, self.velocity = PADDLE_START_X, 0.0
        self.fruit_x = self.fruit_y = 0

    def start(self, rng: Stream) -> State:
        self.paddle_x, self.velocity = PADDLE_START_X, 0.0
        self.spawn_fruit(rng)
        return self.get_observation()

    def step(self, state: State, action: int, rng: Stream) -> tuple[State, float]:
        missed = self.fruit_y >= SCREEN_SIZE
        caught = abs(self.fruit_x - self.paddle_x) <= CATCH_DISTANCE and CATCH_MIN_Y <= self.fruit_y <= CATCH_MAX_Y
        if missed or caught:
            self.spawn_fruit(rng)
        self.velocity = VELOCITY_DECAY * (self.velocity + PADDLE_ACCELERATION * (2 * action - 1))
        position = self.paddle_x + self.velocity
        if 0 < position < PADDLE_MAX_X:
            self.paddle_x = int(position)
        else:
            self.paddle_x, self.velocity = (0 if position <= 0 else PADDLE_MAX_X), 0.0
        self.fruit_y = int(self.fruit_y + FRUIT_SPEED)
        return self.get_observation(), CATCH_REWARD * caught - CATCH_REWARD * missed

    def spawn_fruit(self, rng: Stream) -> None:
        self.fruit_x = SPAWN_MIN_X + SPAWN_SPACING * rng.integers(SPAWN_COLUMN_COUNT)
        self.fruit_y = SPAWN_MAX_Y - SPAWN_SPACING * rng.integers(SPAWN_ROW_COUNT)

    def get_observation(self) -> State:
        return (
            self.paddle_x / SCREEN_SIZE,
            self.velocity / VELOCITY_UNIT,
            self.fruit_x / SCREEN_SIZE,
            self.fruit_y / SCREEN_SIZE,
        )
