"""Rejax's PPO, timed after compiling. It runs in a Python of its own, without Surefoot."""

import jax
import jax.numpy as jnp
import rejax
from gymnax.environments import environment, spaces
from timing import seconds


def rate(env, steps, net_arch, **settings):
    ppo = rejax.PPO.create(
        env=env,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": net_arch},
        **settings,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(ppo.train).lower(jax.random.PRNGKey(0)).compile()
    return steps / seconds(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))))


def cart_pole(steps, net_arch=(64, 64), n_envs=16, n_steps=128, batch_size=512, n_epochs=4, env="CartPole-v1"):
    minibatches = n_envs * n_steps // batch_size
    return rate(
        env, steps, net_arch, num_envs=n_envs, num_steps=n_steps, num_minibatches=minibatches, num_epochs=n_epochs
    )


class Canned(environment.Environment):
    """Hands out rows of a table, and never ends."""

    def __init__(self, features, actions, is_discrete):
        self.rows = jax.random.uniform(jax.random.PRNGKey(0), (61, features))
        self.actions = spaces.Discrete(actions) if is_discrete else spaces.Box(-1.0, 1.0, (actions,))

    def action_space(self, _):
        return self.actions

    def observation_space(self, _):
        return spaces.Box(-1.0, 1.0, self.rows.shape[1:])

    def reset(self, key, _):
        state = jax.random.randint(key, (), 0, 61)
        return self.rows[state], state

    def step(self, _key, state, _action, _):
        state = (state + 1) % 61
        return self.rows[state], state, self.rows[state, 0], jnp.array(False), {}


def canned(features, actions, is_discrete, **settings):
    return cart_pole(env=Canned(features, actions, is_discrete), **settings)
