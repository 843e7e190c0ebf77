parameter_set: quick
section: "151673"
spot_section: "1"
