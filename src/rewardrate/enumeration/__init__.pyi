from .models import try_build_mdp as try_build_mdp
