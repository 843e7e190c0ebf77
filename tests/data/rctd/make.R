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

holder <- function(class, ...) {
  slots <- list(...)
  setClass(class, slots = setNames(rep("ANY", length(slots)), names(slots)))(...)
}
saveRDS(holder("CARD", Proportion_CARD = full), "card.rds")
assays <- holder("SimpleAssays", data = holder("SimpleList", listData = list(weights = Matrix(t(full), sparse = TRUE))))
saveRDS(holder("SpatialExperiment", assays = assays), "bioconductor.rds")
spots <- lapply(barcodes, function(name) {
  list(all_weights = full[name, ], cell_type_list = types[full[name, ] > 0], sub_weights = full[name, full[name, ] > 0])
})
puck <- holder("SpatialRNA", coords = data.frame(x = 1:4, y = 0, row.names = barcodes))
saveRDS(holder("RCTD", results = spots, spatialRNA = puck), "multi_named.rds")
saveRDS(spots, "multi_list.rds")
