parameter_set: quick
scored_tools: [RCTD, SPOTlight]
