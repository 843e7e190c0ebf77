parameter_set: full
cases: all
peers: spade,nnls,flashdeconv,tacco,tangram
rare_cases: prefrontal_cortex,motor_cortex,kidney,hypothalamus,bulb_seqfish
tissues: cortex,bulb,breast
