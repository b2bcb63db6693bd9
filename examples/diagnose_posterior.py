"""Run the paper's policy once, then ask what the posterior says at the moment of stopping."""

import arviz as az

import bayesrank as br

support = br.Support(radius=3, gap=0.1)
runs = br.simulate(br.paper_policy(support, cost=0.3), [0.0, 0.6, 0.9], replications=1, keep_wins=True)

posterior = br.posterior(runs, support)
print(posterior, posterior.likeliest_rankings(3), posterior.pairs, posterior.support_check, sep="\n\n")
posterior.plot_support().figure.savefig("posterior.png", dpi=150)

# Which link predicts these comparisons better? So few can hardly tell.
traces = {
    model: br.posterior(runs, model=model, groups=["log_likelihood"], draws=1000).trace
    for model in ("btl", "thurstone")
}
print(az.compare(traces))
