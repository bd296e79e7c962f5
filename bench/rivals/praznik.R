# Loads the data once, then times each praznik call named on standard input: "FUNCTION [K]".
# Arguments: folder, rows, features, and "double" or "integer". Each answer is one line:
# the seconds, then the scores in bits or the picks counted from 0. A matrix is not printed.
# cmiScores is given the first feature.
library(praznik)
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])

as_factor <- function(codes) {
  distinct <- unique(codes)
  structure(match(codes, distinct), levels = as.character(distinct), class = "factor")
}

source <- file(file.path(arguments[1], "data"), "rb")
read_column <- function(type) {
  values <- readBin(source, type, rows)
  if (type == "integer") as_factor(values) else values
}
y <- read_column("integer")
X <- lapply(seq_len(as.integer(arguments[3])), function(index) read_column(arguments[4]))
X <- list2DF(setNames(X, seq_along(X)))
close(source)
invisible(gc())

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  words <- strsplit(request, " ")[[1]]
  call <- match.fun(words[1])
  start <- Sys.time()
  result <- if (words[1] == "cmiScores") call(X, y, X[[1]])
    else if (length(words) == 1) call(X, y) else call(X, y, k = as.integer(words[2]))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  values <- if (is.list(result)) result$selection - 1 else if (!is.matrix(result)) result / log(2)
  cat(sprintf("%.17g", c(seconds, values)), "\n")
  flush(stdout())
}
