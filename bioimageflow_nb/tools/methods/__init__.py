"""How each built-in tool reads in a paper. It lies apart from their code, so that the texts read as one."""
