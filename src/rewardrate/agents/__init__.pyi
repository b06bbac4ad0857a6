# Every class here is a built-in agent. `registry` derives its name from the class name, and lists it in this order.
# isort: off
from .auto.agent import Auto as Auto
from .control.q_learning import DifferentialQ as DifferentialQ
from .control.reference_q_learning import RVIQ as RVIQ
from .control.q_learning import QLearning as QLearning
from .control.sarsa import Sarsa as Sarsa
from .control.sarsa import DifferentialSarsa as DifferentialSarsa
from .control.sarsa import TrueOnlineSarsa as TrueOnlineSarsa
from .control.tree_backup import TreeBackupQ as TreeBackupQ
from .deep.dqn import DQN as DQN
from .deep.ppo import PPO as PPO
from .deep.streaming_actor_critic import StreamingActorCritic as StreamingActorCritic
from .deep.sac import SAC as SAC
from .prediction.td import TD as TD
from .prediction.td import DifferentialTD as DifferentialTD
from .prediction.td import AverageCostTD as AverageCostTD
from .prediction.true_online_td import TrueOnlineTD as TrueOnlineTD
from .prediction.action_values import TreeBackupTD as TreeBackupTD
from .prediction.action_values import DiffGQ1 as DiffGQ1
from .prediction.emphatic_td import EmphaticTD as EmphaticTD
from .options.inter_option import InterOptionQ as InterOptionQ
from .options.intra_option import IntraOptionQ as IntraOptionQ
from .planning.known_model import DifferentialQPlanning as DifferentialQPlanning
from .planning.known_model import DifferentialTDPlanning as DifferentialTDPlanning
from .planning.dyna import DifferentialDynaQ as DifferentialDynaQ
from .control.reference_q_learning import RLearning as RLearning
from .control.reference_q_learning import RelativeQ as RelativeQ
from .actor_critic.softmax import DifferentialActorCritic as DifferentialActorCritic

from .registry import catalogue as catalogue
from .registry import load as load
