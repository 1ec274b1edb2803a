"""What a parameter can be for, and the names that it goes by."""

STANDARD = ("rewards", "values", "next_values", "terminated", "truncated", "gamma", "lam")

# Each role, and its other names. A plural s and underscores at either end do not count.
ROLES = {
    "rewards": "r rew r_t score token_level_reward token_level_score token_reward rlhf_reward",
    "values": "v val vpred value_pred state_value v_tm1 v_s",
    "values_and_last": "",
    "q_values": "q q_val q_taken q_sa q_tm1 qa_tm1 action_value",
    "next_values": "nv next_v v_next next_val value_next next_state_value v_t v_tp1 next_q next_q_value "
    "q_next target_q target_q_value next_q_max max_next_q next_max_q "
    "expected_q expected_next_q next_expected_q",
    "next_action_values": "",
    "next_q1": "q1_next next_q1_value target_q1 q1_target qf1_next_target",
    "next_q2": "q2_next next_q2_value target_q2 q2_target qf2_next_target",
    "last_value": "last_val last_v bootstrap bootstrap_value final_value",
    "terminated": "term terminal termination terminate is_terminal",
    "truncated": "trunc truncation timeout time_out",
    "truncated_only": "",
    "done": "d ended episode_end",
    "not_done": "mask nonterminal non_terminal continue not_terminated not_terminal",
    "discounts": "discount_t pcont",
    "episode_starts": "start first is_first",
    "last_done": "next_done",
    "starts_and_last": "",
    "continues_and_last": "",
    "response_mask": "loss_mask",
    "valid": "action_mask attention_mask eos_mask completion_mask sequence_mask token_mask valid_mask",
    "padding": "padding_mask pad_mask is_padding",
    "lengths": "seq_len sequence_length response_length episode_length",
    "ratios": "rho rho_tm1 importance_weight importance_ratio is_ratio",
    "log_ratios": "log_rho",
    "log_policy": "log_pi log_prob logp logprob target_log_prob",
    "log_behaviour": "log_mu behaviour_log_prob behavior_log_prob old_log_prob",
    "next_log_probs": "next_logp next_logprob next_log_pi logp_next log_prob_next next_state_log_pi",
    "next_entropies": "next_entropy entropy entropies",
    "group_index": "index uid group_id prompt_id prompt_index",
    "group_size": "num_generation n_samples_per_prompt samples_per_prompt num_sample n_sample rloo_k",
    "gamma": "g discount_factor",
    "lam": "l lambda lmbda lmbd lambd lamda lmb gae_lambda gae_lam td_lambda lambda_t tau",
    "n": "n_step nstep window",
    "rho_max": "rho_bar rho_clip rho_thresh clip_rho clip_rho_threshold clip_pg_rho_threshold",
    "c_max": "c_bar c_clip c_thresh clip_c clip_c_threshold",
    "temperature": "alpha ent_coef entropy_coef",
    "self": "cls",
}
FLAG_ROLES = frozenset(
    {"terminated", "truncated", "truncated_only", "done", "not_done", "discounts", "episode_starts"}
    | {"starts_and_last", "continues_and_last"}
)
MASK_ROLES = frozenset({"response_mask", "valid", "padding", "lengths"})
GROUP_ROLES = frozenset({"group_index", "group_size"})
RATIO_ROLES = frozenset({"ratios", "log_ratios", "log_policy"})
ENTROPY_ROLES = frozenset({"next_log_probs", "next_entropies"})
CRITIC_ROLES = frozenset({"values", "values_and_last", "q_values"})
NEXT_ROLES = frozenset({"next_values", "next_action_values", "next_q1"})
BOOTSTRAP_ROLES = NEXT_ROLES | {"last_value", "values_and_last"}


def role_of(name: str) -> str | None:
    return "gamma" if name == "discount" else _BY_STEM.get(_stem(name))  # Singular, it is a number.


def _stem(word: str) -> str:
    return word.lower().strip("_").removesuffix("s")


_BY_STEM = {_stem(name): role for role, names in ROLES.items() for name in (role, *names.split())}
