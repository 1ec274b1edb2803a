"""Evaluate an agent as it trains, and keep its best checkpoint."""

import math

import msgspec

from deep.agent import Agent
from deep.envs.tasks import EnvChoice
from deep.evaluation.evaluator import evaluate
from deep.runs.description import Description
from deep.runs.metrics import Row
from deep.runs.run_folder import RunFolder

SCORE = "eval_return"
# Every evaluation of a run has the same starts, so that scores differ by the policy. They are not those
# of a later `deep.evaluate`, which can therefore judge the winner fairly.
FIRST_SEED = 2**61


def evaluation(agent: Agent, env: EnvChoice | None, episodes: int) -> Row:
    score = evaluate(agent, env, episodes, seed=FIRST_SEED + agent.seed // 2)
    row = {SCORE: score.mean, f"{SCORE}_low": score.low, f"{SCORE}_high": score.high}
    row["eval_length"] = float(score.lengths.mean())
    return {name: value for name, value in row.items() if math.isfinite(value)}


class BestKeeper:
    """The score to beat is read from the best folder itself, which may be ahead of the last checkpoint."""

    def __init__(self, run: RunFolder, is_resumed: bool) -> None:
        self.folder, self.score = run.best, -math.inf
        if self.folder.checkpoint.exists():
            saved, state = self.folder.read("history")
            if saved.eval_every and is_resumed:
                self.score = state["history"][-1][SCORE]
            elif saved.eval_every:  # It is the best of the run that this one replaces.
                self.folder.clear()

    def offer(self, agent: Agent, description: Description) -> None:
        """Keep the agent if the last row of its history has the best score so far."""
        if (score := agent.history[-1].get(SCORE, -math.inf)) > self.score:
            kept = msgspec.structs.replace(
                description, steps=agent.steps, planned_steps=agent.steps, resumable=False, seconds=None
            )
            with self.folder.locked():
                self.folder.write_model(agent.untrained_task)
                self.folder.write(kept, agent.state_dict(), agent.history)
            self.score = score
