"""The stages that the commands share: plan, extract the features, fit, summarise."""
