# mgcv's bam on the tables that benchmarks/approximate.py writes into a folder: a negative binomial model with smooth
# covariates, a smooth surface and region effects. Zone intervals come from draws of the coefficients and of the counts.
#
#     Rscript bam.R FOLDER TABLE      TABLE holds the places to predict; reading files is not timed
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
clusters <- read("clusters")
places <- read(arguments[2])
regions <- unique(places$region)
clusters$region <- factor(clusters$region, regions)
places$region <- factor(places$region, regions)
draws <- 1000
set.seed(1)

started <- sum(proc.time()[1:2])
smooths <- sprintf("s(%s, bs = 'cr')", grep("^layer", names(clusters), value = TRUE))
terms <- c("offset(log(exposure))", smooths, "s(x, y, k = 100)", "s(region, bs = 're')")
fit <- bam(reformulate(terms, "count"), nb(), clusters, discrete = TRUE, drop.unused.levels = FALSE)
fitted <- sum(proc.time()[1:2])

coefficients <- t(rmvn(draws, coef(fit), vcov(fit)))
expected <- matrix(0, max(places$zone), draws)
squares <- numeric(nrow(expected))  # for the variance of a zone's count, which is a sum over areas of a cluster's size
for (rows in split(seq_len(nrow(places)), ceiling(seq_len(nrow(places)) / 20000))) {
  x <- predict(fit, places[rows, ], type = "lpmatrix")
  sums <- rowsum(places$exposure[rows] * exp(x %*% coefficients), places$zone[rows])
  zones <- as.integer(rownames(sums))
  expected[zones, ] <- expected[zones, ] + sums
  people <- places$exposure[rows] * exp(x %*% coef(fit))
  squares[zones] <- squares[zones] + rowsum(people^2 * places$per_area[rows], places$zone[rows])
}
size <- fit$family$getTheta(TRUE) * pmax(rowMeans(expected)^2, 1e-9) / pmax(squares, 1e-9)
people <- matrix(rnbinom(length(expected), size = size, mu = expected), nrow(expected))
bounds <- apply(people, 1, quantile, c(0.025, 0.975))
seconds <- sum(proc.time()[1:2]) - started

answer <- data.frame(mean = rowMeans(expected), lower = bounds[1, ], upper = bounds[2, ], seconds, fit = fitted - started)
write.csv(answer, file.path(arguments[1], "bam.csv"), row.names = FALSE)
