"""Claims about network design. Only training can settle them, so `deep.study` brings the evidence."""

from mdp_lab.studies.claims import Claim, Study

STUDY = Study(
    name="networks",
    title="Network design",
    summary=(
        "No linear system settles these, so networks are trained and then judged against the exact values. "
        "A verdict here is about small networks on the stated tasks, and may not carry over to others."
    ),
    claims=(
        *(
            Claim(
                key=f"v-against-{other.lower()}",
                statement=f"The same episodes teach a network V more accurately than {other}.",
                formula=(
                    r"\mathrm{RMSE}(\hat V)\,/\,\mathrm{std}(V) <"
                    rf" \mathrm{{RMSE}}(\hat {other})\,/\,\mathrm{{std}}({other})"
                ),
                left="relative error of V",
                relation="<",
                right=f"relative error of {other}",
            )
            for other in "QA"
        ),
        Claim(
            key="generalisation",
            statement="A network generalises across states, so it fits V better than a table.",
            formula=r"\mathrm{RMSE}(\hat V_{\mathrm{network}}) < \mathrm{RMSE}(\hat V_{\mathrm{table}})",
            left="relative error of the network",
            relation="<",
            right="relative error of the table",
        ),
        Claim(
            key="separate-stable",
            statement="Separate networks for actor and critic learn more steadily than a shared one.",
            formula=r"\mathrm{setback} = \max_{i < j}\,(J_i - J_j)",
            left="worst setback, separate",
            relation="<",
            right="worst setback, shared",
        ),
        Claim(
            key="shared-efficient",
            statement="A shared network can learn from fewer steps than separate ones.",
            formula=r"\bar J_{\mathrm{separate}} < \bar J_{\mathrm{shared}}",
            left="mean score, separate",
            relation="<",
            right="mean score, shared",
        ),
    ),
)
