# Writes the files in this folder. The numbers are made up; the slots and columns are those of spacexr.
library(Matrix)
setClass("RCTD", representation(config = "list", results = "list"))
barcodes <- c("AAAC-1", "AAAG-1", "AACT-1", "AAGG-1")
types <- c("Astro", "T_NK", "Oligo")
full <- matrix(c(0.6, 0.3, 0, 0.1, 0.2, 0.7, 0.9, 0, 0.1, 0.3, 0.3, 0.3), 4, byrow = TRUE,
               dimnames = list(barcodes, types))
pairs <- matrix(c(0.7, 0.3, 0.8, 0.2, 0.9, 0.1, 0.5, 0.5), 4, byrow = TRUE,
                dimnames = list(barcodes, c("first_type", "second_type")))
calls <- data.frame(
  spot_class = factor(c("doublet_certain", "doublet_uncertain", "singlet", "reject")),
  first_type = factor(types[c(1, 3, 1, 2)], types), second_type = factor(types[c(2, 2, 3, 1)], types),
  first_class = FALSE, min_score = 100, row.names = barcodes
)
doublet <- list(results_df = calls, weights = Matrix(full, sparse = TRUE), weights_doublet = Matrix(pairs, sparse = FALSE))
saveRDS(new("RCTD", config = list(RCTDmode = "doublet"), results = doublet), "doublet.rds")
saveRDS(new("RCTD", config = list(RCTDmode = "full"), results = list(weights = Matrix(full, sparse = FALSE))), "full.rds")
saveRDS(new("RCTD", config = list(RCTDmode = "multi"), results = list(list(all_weights = full[1, ]))), "multi.rds")
saveRDS(full, "matrix.rds")
saveRDS(as.data.frame(full), "frame.rds")
write.csv(full, "weights.csv")
write.csv(calls, "results_df.csv")
write.csv(cbind(calls, pairs), "doublet.csv")
