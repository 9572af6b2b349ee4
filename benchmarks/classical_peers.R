# Fit one R package to each candidate in turn. Prints a line of estimate and seconds for each.
# Usage: Rscript classical_peers.R metafor|deming PAIRS.csv
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))

fits <- list(
  # Sparse matrices make rma.mv about four times faster here.
  metafor = function(d) {
    blocks <- Map(function(vx, c, vy) matrix(c(vx, c, c, vy), 2), d$vx, d$c, d$vy)
    long <- data.frame(effect = c(rbind(d$x, d$y)), metric = c("x", "y"),
                       experiment = rep(seq_len(nrow(d)), each = 2))
    rma.mv(effect, bldiag(blocks), mods = ~ metric - 1, random = ~ metric | experiment,
           struct = "UN", data = long, sparse = TRUE)$rho
  },
  deming = function(d) {
    coef(deming(y ~ x, data = d, xstd = sqrt(vx), ystd = sqrt(vy), jackknife = FALSE))[[2]]
  }
)

fit <- fits[[arguments[1]]]
pairs <- read.csv(arguments[2])
candidates <- split(pairs, pairs$candidate)
invisible(fit(candidates[[1]]))  # R compiles on first use
for (d in candidates) {
  start <- Sys.time()
  estimate <- fit(d)
  cat(format(estimate, digits = 12), as.numeric(Sys.time() - start, units = "secs"), "\n")
}
