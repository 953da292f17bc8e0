import java.math.BigDecimal;
import java.net.URI;
import java.sql.*;
import java.time.*;

public class WithJdbc {
  static void expect(Object expected, ResultSet rows) throws SQLException {
    Object found = rows.next() ? rows.getObject(1) : "no row";
    if (!expected.equals(found)) throw new AssertionError(found + " is not " + expected);
  }

  public static void main(String[] arguments) throws Exception {
    java.util.TimeZone.setDefault(java.util.TimeZone.getTimeZone("Europe/Paris"));
    String url = "jdbc:postgresql://127.0.0.1:" + URI.create(arguments[0]).getPort() + "/any";
    Connection connection = DriverManager.getConnection(url, "any", "sesame");
    Statement plain = connection.createStatement();

    // From its sixth run on, a statement's rows are binary, and are not described again.
    PreparedStatement sum = connection.prepareStatement("SELECT coalesce(sum(amount), 0) FROM sales");
    PreparedStatement untyped = connection.prepareStatement("SELECT coalesce(max(note), 1) FROM sales");
    for (int run = 0; run < 8; run++) {
      expect(0.0, sum.executeQuery());
      expect(1L, untyped.executeQuery());
    }
    plain.execute("INSERT INTO sales (id, amount, note) VALUES (1, 2.5, 2.5)");
    expect(2.5, sum.executeQuery());
    try {
      expect("an error", untyped.executeQuery());
    } catch (SQLException error) {
      if (!error.getSQLState().equals("42804")) throw error;
    }

    Object[][] cases = {
      {java.sql.Date.valueOf("2026-01-02"), "2026-01-02"},
      {LocalDate.of(2026, 1, 2), "2026-01-02"},
      {Time.valueOf("03:04:05"), "03:04:05"},
      {Timestamp.valueOf("2026-01-02 03:04:05.25"), "2026-01-02 02:04:05.250000"},
      {LocalDateTime.of(2026, 1, 2, 3, 4, 5), "2026-01-02 03:04:05"},
      {OffsetDateTime.parse("2026-01-02T03:04:05-02:30"), "2026-01-02 05:34:05"},
      {new BigDecimal("-12345.678"), "-12345.678"},
      {"2026-01-02 03:04:05+01", "2026-01-02 03:04:05+01"},
    };
    for (Object[] one : cases) {
      PreparedStatement echo = connection.prepareStatement("SELECT ? || ''");
      for (int run = 0; run < 8; run++) {
        echo.setObject(1, one[0]);
        expect(one[1], echo.executeQuery());
      }
    }

    PreparedStatement insert = connection.prepareStatement("INSERT INTO sales (id) VALUES (?)");
    for (int id : new int[] {2, 3, 1}) {
      insert.setInt(1, id);
      insert.addBatch();
    }
    try {
      insert.executeBatch();
    } catch (BatchUpdateException expected) {
      plain.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT count(*) FROM sales)");
    }
    ResultSet updates = plain.executeQuery("FETCH ALL c");
    updates.next();
    updates.next();
    if (updates.getLong(5) != 1) throw new AssertionError("a batch that failed has left rows");
  }
}
