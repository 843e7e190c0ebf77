parameter_set: full
scored_tools: [SDePER, SpatialDWLS, cell2location, SPOTlight, CARD, DestVI, RCTD, SONAR]
