"""Every name that a report can give, with what it means and how to fix it."""

from typing import NamedTuple


class Fault(NamedTuple):
    summary: str
    mend: str
    is_shortcut: bool = False  # Chosen on purpose by well-known code, so the verdict is `approximation`.


_CUT_THE_TRACE = "Multiply the carried advantage by 1 - (terminated | truncated)."
_USE_THE_FINAL_VALUE = "At a truncation, bootstrap from the critic's value of the episode's last observation."
_END_THE_WINDOW = "Stop the window at the first step where either flag is set."
_ADD_THE_ENTROPY = "Bootstrap from next_value - temperature * next_log_prob."
_SKIP_MASKED = "At a masked token, hand on the next value and the carried advantage unchanged."
_ALIGN_THE_FLAGS = "Step t takes the flags that env.step returned together with rewards[t]."

FAULTS = {
    "flags-early": Fault("Episodes are ended one step too soon.", _ALIGN_THE_FLAGS),
    "flags-late": Fault("Episodes are ended one step too late.", _ALIGN_THE_FLAGS),
    "last-step-bootstraps-from-itself": Fault(
        "The rollout's last step bootstraps from its own value.",
        "Evaluate the critic on the observation after the last step, and bootstrap from that.",
    ),
    "last-step-dropped": Fault(
        "The rollout's last step counts for nothing.", "Start the backward loop at T - 1, not T - 2."
    ),
    "last-step-not-bootstrapped": Fault(
        "The end of the rollout is taken for the end of the episode.",
        "Bootstrap the last step from its next value unless it terminated.",
    ),
    "bootstrap-counted-twice": Fault(
        "The value after the rollout is counted twice.",
        "Start the carried advantage at 0: the last TD error already holds that value.",
    ),
    "bootstrap-discounted-once": Fault(
        "The bootstrap after k rewards is discounted by gamma, not gamma^k.",
        "Raise gamma to the number of rewards that were summed.",
    ),
    "short-window-discount": Fault(
        "A window that was cut short still discounts its bootstrap by gamma^n.",
        "Raise gamma to the number of rewards that were summed.",
    ),
    "bootstrap-one-step-late": Fault(
        "The bootstrap is read one step too far on.",
        "If the last reward summed is rewards[t], bootstrap from next_values[t], which is values[t + 1].",
    ),
    "window-crosses-truncation": Fault(
        "An n-step window sums rewards from beyond a truncation.", _END_THE_WINDOW
    ),
    "window-crosses-termination": Fault(
        "An n-step window sums rewards from beyond a termination.", _END_THE_WINDOW
    ),
    "lambda-ignored": Fault(
        "lam has no effect.",
        "Multiply the carried advantage by gamma * lam. If another lam is built in on purpose, declare it.",
    ),
    "last-live-value-zeroed": Fault(
        "The value of an episode's last live state is zeroed.",
        "Leave `values` as they are: a step's flag masks its next value.",
    ),
    "carry-masked-twice": Fault(
        "An ending step's error never reaches the step before.",
        "Mask the carried advantage once, with the flags of the step that receives it.",
    ),
    "entropy-missing": Fault("A soft target lacks the entropy.", _ADD_THE_ENTROPY),
    "entropy-subtracted": Fault("A soft target has the entropy with the wrong sign.", _ADD_THE_ENTROPY),
    "masked-tokens-take-part": Fault("Masked tokens count as steps.", _SKIP_MASKED),
    "mask-cuts-trace": Fault("A masked stretch cuts the trace, as if the response had ended.", _SKIP_MASKED),
    "whitening-counts-masked": Fault(
        "Masked tokens enter the mean or the spread that the output is whitened with.",
        "Take both over the tokens whose mask is 1.",
    ),
    "baseline-includes-self": Fault(
        "A leave-one-out baseline includes the episode's own return.",
        "Subtract (sum - own return) / (size - 1).",
    ),
    "spread-of-others": Fault(
        "An advantage is divided by the spread of the other returns, which is 0 whenever they agree.",
        "Divide by the whole group's standard deviation, or by nothing.",
    ),
    "mask-covers-baseline": Fault(
        "A terminated step does not subtract its own value.",
        "Mask the next value alone: r + gamma * where(terminated, 0, next_value) - value.",
    ),
    "truncation-as-termination": Fault(
        "A time limit is treated as the end of the task, so the value beyond it is lost.",
        "Keep the flags apart: only `terminated` masks the next value, and either flag cuts the trace.",
    ),
    "truncation-ignored": Fault(
        "A truncated episode runs on into the next one.", f"{_USE_THE_FINAL_VALUE} {_CUT_THE_TRACE}"
    ),
    "trace-crosses-truncation": Fault(
        "Advantages of the next episode flow back across a truncation.", _CUT_THE_TRACE
    ),
    "truncation-bootstraps-from-current": Fault(
        "A truncated step bootstraps from the state that it left.", _USE_THE_FINAL_VALUE, is_shortcut=True
    ),
    "truncation-bootstraps-from-reset": Fault(
        "A truncated step bootstraps from the first state of the next episode.", _USE_THE_FINAL_VALUE
    ),
    "truncation-overrides-termination": Fault(
        "A step that terminates at the time limit is treated as only truncated.",
        "When both flags are set, termination wins: do not bootstrap.",
    ),
    "termination-ignored": Fault(
        "A terminated episode runs on into the next one.",
        f"Mask the next value where `terminated` is set. {_CUT_THE_TRACE}",
    ),
    "trace-crosses-termination": Fault(
        "Advantages of the next episode flow back across a termination.", _CUT_THE_TRACE
    ),
    "termination-bootstraps": Fault(
        "A terminated step still adds a next value.", "Use where(terminated, 0, next_value) in the TD error."
    ),
    "no-flags": Fault(
        "The function is not told where episodes end, so each would run on into the next.",
        "Pass it `terminated` and `truncated`. If it only ever gets one episode, declare one_episode=True.",
        is_shortcut=True,
    ),
    "integer-output": Fault(
        "Integer rewards give other results than the same rewards as floats.",
        "Allocate the output with a float dtype, not with zeros_like(rewards).",
    ),
    "batch-of-one": Fault(
        "A batch of one breaks the function, though the same batch doubled does not.",
        "Look for a squeeze, or the standard deviation of one number.",
    ),
    "carries-gradient": Fault(
        "The output still carries a gradient to the critic.",
        "Detach it before it enters a loss, or compute it under torch.no_grad().",
    ),
    "wrong-targets": Fault(
        "The value targets are wrong in a way that the advantages are not.",
        "Use targets = advantages + values, before any normalising. If a function's output is something "
        "else, say so with `returns`.",
    ),
    "monte-carlo-targets": Fault(
        "The value targets are rewards-to-go, whatever lam is.",
        'Use targets = advantages + values, or declare this output as "reward_to_go" in `returns`.',
        is_shortcut=True,
    ),
    "nan-leak": Fault(
        "A NaN in next_values at a terminated step reaches the output.",
        "Mask with where(terminated, 0, next_values), since 0 * NaN is NaN.",
    ),
    "normalised": Fault(
        "The output is centred or scaled by the batch's own statistics.",
        "Return raw advantages, and normalise a copy inside the policy loss.",
        is_shortcut=True,
    ),
    "changes-inputs": Fault(
        "The function writes into its arguments.", "Replace in-place operations such as += with new arrays."
    ),
    "keeps-state": Fault(
        "The same input gives different outputs on different calls.",
        "Start each call afresh: look for a global, a cache, a default argument or uninitialised memory.",
    ),
    "raises": Fault(
        "The code raises an exception on a valid input.",
        "Follow the error above. If the code expects another calling convention, declare it.",
    ),
    "wrong-shape": Fault(
        "The output does not have one number for each step.",
        "Return an array of the rewards' shape. If the code expects another layout, declare it.",
    ),
    "not-finite": Fault(
        "A finite input gives NaN or infinity.",
        "Look for a division by something that can reach 0, such as a power of gamma * lam or a deviation.",
    ),
    "filler-steps": Fault(
        "The step that only resets a vector environment is stored as if it were experience.",
        "Make the environments with AutoresetMode.SAME_STEP, or mask the row after each end as not `valid`.",
    ),
    "reset-as-next-observation": Fault(
        "A truncated step's next observation is the first of the next episode.",
        'Store the episode\'s last observation: before calling reset, or from info["final_obs"].',
    ),
    "stale-observation": Fault(
        "An episode's first step is stored with the last observation of the episode before.",
        "Carry on from the observation that reset returns.",
    ),
    "no-reset": Fault(
        "The environment is stepped on after its episode has ended.", "Reset on `terminated or truncated`."
    ),
    "observations-shifted": Fault(
        "Each step is stored with the observation that it led to.",
        "Store a copy of the observation before stepping.",
    ),
    "observations-aliased": Fault(
        "Stored observations are all the same array, which later steps overwrite.",
        "Store a copy of each observation.",
    ),
    "rewards-shifted": Fault(
        "Rewards are stored one step off.", "Store the reward in the row of the action that earned it."
    ),
    "actions-shifted": Fault(
        "Actions are stored one step off.", "Store the action in the row of the observation that it answered."
    ),
    "flags-swapped": Fault(
        "`terminated` and `truncated` have changed places.", "env.step returns terminated, then truncated."
    ),
    "broken-sequence": Fault(
        "A row does not follow from the row before it, and no flag cuts the trace between them.",
        "Keep each environment's steps in order in one column, and set `truncated` before any gap.",
    ),
    "wrong-discount": Fault(
        "The gradients show another gamma or lambda than the script's own.",
        "The next value takes gamma, and the carried advantage gamma * lam.",
    ),
    "broadcast-targets": Fault(
        "Every row of a batch is regressed on the same target.",
        "Give values and targets one shape: [B, 1] against [B] compares every pair.",
    ),
    "target-not-detached": Fault(
        "The critic's loss sends a gradient through its own target.", "Compute targets under torch.no_grad()."
    ),
    "advantage-not-detached": Fault(
        "The policy's loss trains the critic, through the advantage.", "Detach the advantage."
    ),
    "one-advantage": Fault(
        "Every action of a batch is weighted by the same advantage.",
        "Multiply each log probability by its own advantage, with equal shapes, and only then average.",
    ),
    "no-policy-gradient": Fault(
        "The policy's objective gives it no gradient.",
        "Detach the old log probabilities and not the new, and draw the action for a critic with rsample.",
    ),
    "wrong-sign": Fault("The policy learns to make its objective worse.", "The loss is minus the objective."),
    "clipped-action": Fault(
        "The loss takes the density of the clipped action, which is not the one that was drawn.",
        "Store the action as it was drawn, and clip only the copy that the environment gets.",
    ),
    "ratio-missing": Fault(
        "A rollout is used again after the policy has moved, with no ratio.",
        "Divide by the probability that was stored when the action was taken.",
    ),
    "wrong-clip": Fault(
        "The clip does not stop the gradient where PPO's does.",
        "The objective is min(ratio * A, clamp(ratio, 1 - clip, 1 + clip) * A).",
    ),
    "entropy-sign": Fault(
        "The entropy bonus has the wrong sign, so it drives exploration down.",
        "Subtract the entropy from the loss, or add the log probability.",
    ),
    "entropy-mismatch": Fault(
        "The actor's loss and the critic's target weigh the entropy differently.",
        "Use one temperature in both.",
    ),
    "squashing-missing": Fault(
        "The density of a squashed action does not correct for the tanh.",
        "Subtract the sum of log(1 - tanh(u)^2) from the Gaussian's log probability of u.",
    ),
    "wrong-next-action": Fault(
        "A Q target values the next state by the wrong action.",
        "Take the greedy action, or the present policy's, at the next state.",
    ),
    "actor-trains-critic": Fault(
        "The gradient of the actor's loss reaches the critic's optimiser.",
        "Clear the critic's gradients just before its own backward pass.",
    ),
    "stale-gradient": Fault(
        "An optimiser's step uses again the gradients of earlier steps.",
        "Call zero_grad before each backward.",
    ),
    "gradient-lost": Fault(
        "A network's gradient never reaches an optimiser.",
        "Give its weights to an optimiser, and call zero_grad before backward, not after.",
    ),
    "unknown": Fault(
        "The result is wrong in a way that matches no known fault.",
        "Step through the input below, and compare with the expected output.",
    ),
}
