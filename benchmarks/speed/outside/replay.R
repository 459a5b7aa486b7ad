# mirtCAT on our examinees, with the same first item and the same responses:
# Rscript replay.R BANK.csv LOG.csv CRITERION OUT.txt
suppressMessages(library(mirtCAT))
arguments <- commandArgs(TRUE)
bank <- read.csv(arguments[1]); log <- read.csv(arguments[2]); criterion <- arguments[3]
slopes <- grep("^a[0-9]", names(bank), value = TRUE)
model <- generate.mirt_object(bank[c(slopes, "d", "g")], "3PL",
                              latent_covariance = diag(length(slopes)))
seconds <- 0; same <- 0; steps <- 0
for (ours in split(log, log$person)) {
  items <- match(ours$item, bank$item)
  pattern <- matrix(0, 1, nrow(bank)); pattern[items] <- ours$response
  seconds <- seconds + system.time(gcFirst = FALSE, theirs <- mirtCAT(
    mo = model, local_pattern = pattern, start_item = items[1], criteria = criterion,
    method = if (length(slopes) == 1) "EAP" else "MAP",
    design = list(min_items = length(items), max_items = length(items))
  ))[["elapsed"]]
  agree <- cumprod(theirs$items_answered == items)[-1]
  same <- same + sum(agree); steps <- steps + sum(agree) + any(agree == 0)
}
cat(seconds, same, steps, file = arguments[4])
