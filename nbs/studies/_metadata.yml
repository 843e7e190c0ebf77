# Studies lead with their results. The code is one click away.
code-fold: true
