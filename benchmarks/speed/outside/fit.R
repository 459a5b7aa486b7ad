# One fit by an R peer: Rscript fit.R PEER MODEL FOLDER OUT.csv
arguments <- commandArgs(TRUE)
log <- read.csv(file.path(arguments[3], "log.csv"))
items <- sort(unique(log$item))
person <- match(log$person, unique(log$person))
wide <- matrix(NA, max(person), length(items), dimnames = list(NULL, items))
wide[cbind(person, match(log$item, items))] <- log$response

if (arguments[1] == "tam") {
  suppressMessages(library(TAM))
  seconds <- system.time(fit <- tam.mml.2pl(wide, verbose = FALSE))[["elapsed"]]
  table <- data.frame(item = items, a1 = fit$B[, 2, 1], d = -fit$xsi$xsi, g = 0)
} else {
  suppressMessages(library(mirt))
  loadings <- read.csv(file.path(arguments[3], "loadings.csv"), row.names = 1)[items, , drop = FALSE]
  traits <- ncol(loadings)
  pattern <- matrix(as.matrix(loadings), ncol = traits, dimnames = list(NULL, paste0("F", 1:traits)))
  model <- if (traits == 1) 1 else mirt.model(pattern, COV = diag(traits) == 0)
  type <- if (arguments[2] == "3pl") "3PL" else "2PL"
  seconds <- system.time(fit <- mirt(wide, model, type, verbose = FALSE))[["elapsed"]]
  found <- coef(fit, simplify = TRUE)
  table <- data.frame(item = items, found$items[, 1:(traits + 2)], correlation = found$cov[1, traits])
}
write.csv(cbind(table, seconds = seconds), arguments[4], row.names = FALSE)
