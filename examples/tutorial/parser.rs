//! From text to statements.

pub enum Statement {
    Assign(String, Expression),
    Print(Expression),
}

pub enum Expression {
    Number(f64),
    List(Vec<f64>),
    Name(String),
    /// `+`, `-`, `*` or `/`.
    Binary(char, Box<Expression>, Box<Expression>),
    Sqrt(Box<Expression>),
    Sum(Box<Expression>),
    /// 0, 1, 2 and so on.
    Range(u32),
}

/// The statement on a line, if it has one.
pub fn parse(line: &str) -> Result<Option<Statement>, String> {
    let mut parser = Parser { rest: line.split('#').next().unwrap_or_default(), budget: 200 };
    let statement = match parser.token() {
        "" => return Ok(None),
        "print" => Statement::Print(parser.operations(0)?),
        name => {
            parser.expect("=")?;
            Statement::Assign(name.into(), parser.operations(0)?)
        }
    };
    parser.expect("")?;
    Ok(Some(statement))
}

struct Parser<'a> {
    rest: &'a str,
    /// How many more operands the line may have, which bounds the recursion here and in the generator.
    budget: u32,
}

impl<'a> Parser<'a> {
    /// A word, a number or one other character. It is empty at the end of the line.
    fn peek(&self) -> &'a str {
        let rest = self.rest.trim_start();
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '.' && c != '_').unwrap_or(rest.len());
        &rest[..word.max(rest.chars().next().map_or(0, char::len_utf8))]
    }

    fn token(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest.trim_start()[token.len()..];
        token
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        let show =
            |token: &str| if token.is_empty() { "the end of the line".into() } else { format!("`{token}`") };
        let found = self.token();
        if found == wanted {
            Ok(())
        } else {
            Err(format!("expected {}, found {}", show(wanted), show(found)))
        }
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T, String> {
        let sign = if self.peek() == "-" { self.token() } else { "" };
        let token = format!("{sign}{}", self.token());
        token.parse().map_err(|_| format!("expected a number, found `{token}`"))
    }

    /// Sums at level 0, and products at level 1.
    fn operations(&mut self, level: usize) -> Result<Expression, String> {
        let Some(operators) = [['+', '-'], ['*', '/']].get(level) else { return self.operand() };
        let mut left = self.operations(level + 1)?;
        while let Some(&operator) = operators.iter().find(|&&operator| self.peek().starts_with(operator)) {
            self.token();
            left = Expression::Binary(operator, left.into(), self.operations(level + 1)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, String> {
        self.budget = self.budget.checked_sub(1).ok_or("the expression is too long")?;
        if !self.peek().starts_with(|c: char| c.is_alphabetic() || c == '(' || c == '[') {
            return Ok(Expression::Number(self.number()?));
        }
        Ok(match self.token() {
            "(" => self.closed(|parser| parser.operations(0))?,
            "[" => {
                let mut numbers = vec![self.number()?];
                while self.peek() == "," {
                    self.token();
                    numbers.push(self.number()?);
                }
                self.expect("]")?;
                Expression::List(numbers)
            }
            "sqrt" => Expression::Sqrt(self.operand()?.into()),
            "sum" => Expression::Sum(self.operand()?.into()),
            "range" => {
                self.expect("(")?;
                Expression::Range(self.closed(Parser::number)?)
            }
            name => Expression::Name(name.into()),
        })
    }

    fn closed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        let result = inside(self)?;
        self.expect(")")?;
        Ok(result)
    }
}
