# Writes what lme4 makes of each formula in designs.json: Rscript record.R, from this folder. Needs lme4 and jsonlite.
suppressMessages(library(lme4))
data <- expand.grid(
  participant = c("p1", "p2"), g = c("g1", "g2"), h = c("h1", "h2"), a = c("a1", "a2"), b = c("b1", "b2", "b3"),
  x = c(-1, 0, 1), z = c(-2, -1, 3), y = 0:1
)
control <- lmerControl(check.nobs.vs.nRE = "ignore", check.rankX = "ignore", check.scaleX = "ignore")
design <- function(text) {
  formula <- as.formula(paste("y ~", text))
  if (!grepl("|", text, fixed = TRUE)) {
    return(list(fixed = as.list(colnames(model.matrix(formula, data))), random = list()))
  }
  parsed <- suppressWarnings(lFormula(formula, data, control = control))
  sets <- parsed$reTrms$cnms
  list(
    fixed = as.list(colnames(parsed$X)),
    random = unname(Map(function(over, columns) list(over, as.list(columns)), names(sets), sets))
  )
}
formulas <- names(jsonlite::read_json("designs.json"))
lines <- vapply(formulas, function(text) sprintf('"%s": %s', text, jsonlite::toJSON(design(text), auto_unbox = TRUE)), "")
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "designs.json")
