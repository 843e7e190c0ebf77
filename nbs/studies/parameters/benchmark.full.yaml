parameter_set: full
cases: all
peers: spade,nnls,flashdeconv,tacco,tangram
rare_cases: prefrontal_cortex,motor_cortex_absent,kidney_stray,bulb_fine
tissues: cortex,bulb,breast
