"""A task whose states look alike, where only a random policy does well, checked against its exact optimum."""

import numpy as np
import surefoot as sf

mdp = sf.FiniteMDP.builtin("mdp/Corridor")
chances = np.linspace(0, 1, 101)
values = [mdp.evaluate([[1 - chance, chance]] * mdp.n_states).value for chance in chances]
print(f"always the same action: {max(values[0], values[-1]):.1f}")
print(f"best: {max(values):.2f}, going right with probability {chances[np.argmax(values)]:.2f}")

# The features tell the actions apart, and not the states.
agent = sf.REINFORCE(mdp, features=np.tile(np.eye(2), (mdp.n_states, 1, 1))).learn(300_000)
print(f"learned: {mdp.evaluate(agent).value:.2f}, with probability {mdp.probabilities(agent)[0, 1]:.2f}")
