from .aggregate_plot import aggregate_intervals as aggregate_intervals
from .aggregate_plot import performance_profiles as performance_profiles
from .animation import animate as animate
from .curve_plot import learning_curves as learning_curves
from .parameter_plot import parameter_study as parameter_study
from .policy_plot import policy_map as policy_map
from .sensitivity_plot import plot_sensitivity as plot_sensitivity
